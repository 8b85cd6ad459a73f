// Saying where the knobs are after a move by hand, so that the next step is counted from there.

import { $, h, PLAIN } from "./draw/dom.js";
import { call } from "./link.js";
import { say, warn } from "./notices.js";

const form = $("position").querySelector("form");
const boxes = () => [...form.querySelectorAll("input")];

/** A box for each of these parameters. What the person is typing is left alone. */
export function showKnobs(names) {
  if (names.length === boxes().length) return;
  const box = (name) => h("label", {}, name, h("input", { "data-name": name, ...PLAIN }));
  const save = h("button", {}, "Set the position");
  form.replaceChildren(h("div", { class: "boxes" }, names.map(box)), save);
}

/** Send the position, and then call `refresh`. */
export function onPosition(refresh) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const values = Object.fromEntries(boxes().map((each) => [each.dataset.name, each.value]));
    try {
      await call("position", { values });
    } catch (error) {
      return warn(error.message);
    }
    form.reset();
    $("position").open = false;
    warn("");
    say("The next step is counted from there.");
    refresh();
  });
}
