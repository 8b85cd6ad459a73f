// The leading settings of a finite space, and the voters whose answers count for little.

import { h, hint, label } from "./dom.js";

const percent = (p) => (p < 0.005 ? "<1%" : p >= 0.995 ? ">99%" : `${Math.round(100 * p)}%`);

export function ranking({ leaders, total }) {
  const row = ({ name, chance }) =>
    h(
      "li",
      {},
      h("span", {}, name),
      h("progress", { max: 1, value: chance, "aria-hidden": "true" }),
      h("span", {}, percent(chance)),
    );
  const some = leaders.length < total ? `The first ${leaders.length} of ${total}, each` : "Each";
  return h(
    "div",
    { class: "ranking" },
    label("Ranking"),
    h("ol", {}, leaders.map(row)),
    hint(`${some} with its chance of being the best`),
  );
}

export function careless(voters) {
  const row = ({ name, habit, answers }) =>
    h("li", {}, h("b", {}, name), ` ${habit}, it seems (${answers} votes)`);
  return h(
    "div",
    { class: "careless" },
    label("Votes that count for little"),
    h("ul", {}, voters.map(row)),
    hint("Only this computer shows these names"),
  );
}
