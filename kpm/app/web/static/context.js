// The present context: what is observed and not chosen, in boxes in which to change it.

import { $, h, label, PLAIN } from "./draw/dom.js";
import { call } from "./link.js";
import { say, warn } from "./notices.js";

const form = $("context");
let shown = null;

const changed = (within = form) =>
  [...within.querySelectorAll("[data-was]")].filter((box) => box.value !== box.dataset.was);

/** By name, the text of each context's box in this element that has been changed. */
export const changedValues = (within) =>
  Object.fromEntries(changed(within).map((box) => [box.dataset.name, box.value]));

export function box({ name, text, options }) {
  const attributes = { "data-name": name, "data-was": text, "aria-label": name };
  const choices = options?.map((each) => h("option", { value: each }, each));
  const element = h(options ? "select" : "input", { ...attributes, ...PLAIN }, choices);
  element.value = text;
  return h("label", {}, name, element);
}

/** Whether a value is typed here that the study does not have. */
export const isContextUnsent = () => changed().length > 0;

/** What the person is typing is left alone. */
export function showContext(boxes) {
  const entering = shown && document.activeElement.matches("#context :is(input, select)");
  if (JSON.stringify(boxes) === shown || entering || changed().length > 0) return;
  shown = JSON.stringify(boxes);
  form.hidden = boxes.length === 0;
  form.replaceChildren(label("Context now"), ...boxes.map(box), h("button", {}, "Change"));
}

/** Send what is changed, and then call `refresh`. */
export function onContext(refresh) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const boxes = changed();
    if (boxes.length === 0) return;
    try {
      await call("context", { values: changedValues(form) });
    } catch (error) {
      return warn(error.message);
    }
    for (const each of boxes) each.dataset.was = each.value;
    shown = null;
    warn("");
    say("The context is changed.");
    refresh();
  });
}
