// The boxes of a form, and what is in them.

import { h, hint, PLAIN } from "./dom.js";

function grid(name, rows, columns) {
  const head = (text) => h("span", { "aria-hidden": "true" }, text);
  const box = (row, column) => h("input", { "aria-label": `${name} ${row}, ${column}`, ...PLAIN });
  const element = h(
    "div",
    { class: "boxes matrix" },
    ["", ...columns].map(head),
    rows.map((row) => [head(row), columns.map((column) => box(row, column))]),
  );
  element.style.setProperty("--columns", columns.length);
  return element;
}

function inputs({ name, shape, choices, boxes, rows, columns }, index) {
  if (rows) return grid(name, rows, columns);
  if (choices) {
    const radio = (value) => h("input", { type: "radio", name: index, value, required: true });
    const labels = choices.map(([value, word]) => h("label", {}, radio(value), word));
    return h("div", { class: "choices" }, labels);
  }
  if (boxes) {
    const box = (text) =>
      h("label", {}, text, h("input", { "aria-label": `${name} ${text}`.trim(), ...PLAIN }));
    return h("div", { class: "boxes" }, boxes.map(box));
  }
  const size = shape.length === 2 ? `${shape[0]} rows of ${shape[1]}` : shape.join(" × ");
  const placeholder = `Paste ${size} numbers`;
  return h("textarea", { rows: 7, wrap: "off", placeholder, "aria-label": name, ...PLAIN });
}

/** One field. A limit's reading at one of several points is named with that point's letter. */
export function fieldset(field, letters = "ABCDEFGH") {
  const name = field.name + (Number.isInteger(field.point) ? ` at ${letters[field.point]}` : "");
  const boxes = inputs({ ...field, name }, field.index);
  const about = field.about && hint(field.about);
  return h("fieldset", { "data-field": field.index }, h("legend", {}, name), boxes, about);
}

export function fields(described) {
  const blocks = described.some((each) => each.rows || each.boxes?.length > 1);
  return [
    described.map((each) => fieldset(each)),
    (blocks || described.filter((each) => !each.optional).length > 1) &&
      hint(
        "Leave a box empty if its reading is missing." +
          (blocks ? " Cells from a spreadsheet can be pasted into any box." : ""),
      ),
  ];
}

/** For each field in an element, the text of its boxes. A vote has none. */
export function entries(element) {
  const typed = [];
  for (const set of element.querySelectorAll("fieldset")) {
    const boxes = set.querySelectorAll("textarea, input:not([type=radio]), :checked");
    typed[set.dataset.field] = [...boxes].map((box) => box.value);
  }
  return Array.from(typed, (texts) => texts ?? []);
}

/** Put back the `entries` that were typed in a form. */
export function refill(form, typed) {
  for (const set of form.querySelectorAll("fieldset")) {
    const texts = typed[set.dataset.field] ?? [];
    set.querySelectorAll("textarea, input").forEach((box, j) => {
      if (box.type === "radio") box.checked = texts.includes(box.value);
      else box.value = texts[j] ?? "";
    });
  }
}
