// The setting to try, the reasons for it, and a form for the readings.

import { figures, h, hint, label } from "./dom.js";
import { fields } from "./fields.js";
import { card } from "./option.js";

const NAMES = { gap: "Expected gap", information: "Information", probability: "Probability" };
const NARROW = 4; // the most columns of boxes that fit beside the setting

export function measurement(asked) {
  const { id, options, context, invasive, reason, why } = asked;
  const cards = options.map((option, i) => {
    const name = options.length > 1 ? `Setting ${"ABCDEFGH"[i]}` : "Setting to try";
    const element = card(option, name);
    element.prepend(label(name));
    if (context) element.append(hint(`For the context ${context}`));
    return element;
  });
  const known = Object.entries(why).filter(([, text]) => text !== null);
  const reasons = h(
    "section",
    { class: "why", "aria-label": "Why this measurement" },
    label("Why this measurement"),
    invasive && h("p", { class: "invasive" }, "Invasive: production stops while it is taken."),
    h("p", {}, reason),
    known.length > 0 && figures(known.map(([name, text]) => [NAMES[name], text])),
  );
  const form = h(
    "form",
    { "aria-label": "Readings", "data-query": id },
    label("Readings"),
    fields(asked.fields),
    asked.fields.length === 0 && hint("There is nothing to read. Run this setting."),
    h("button", { class: "choose" }, asked.fields.length ? "Record" : "Done"),
  );
  form.querySelector("input, textarea, button").setAttribute("aria-describedby", "setting");
  const wide = asked.fields.some((each) => each.columns?.length > NARROW);
  const setting = h("div", { id: "setting" }, cards, reasons);
  return h("div", { class: wide ? "measurement wide" : "measurement" }, setting, form);
}
