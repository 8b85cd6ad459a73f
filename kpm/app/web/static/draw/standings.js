// The leading settings of a finite space, and who has voted.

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

export function voters(all) {
  const row = ({ name, habit, answers }) =>
    h(
      "li",
      {},
      h("b", {}, name),
      `: ${answers} ${answers === 1 ? "vote" : "votes"}`,
      habit && ` (${habit}, it seems, so these count for little)`,
    );
  return h(
    "div",
    { class: "voters" },
    label("Voters"),
    h("ul", {}, all.map(row)),
    hint("Only the host sees these names."),
  );
}
