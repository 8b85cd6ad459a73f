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

export function fields(described) {
  const blocks = described.some((each) => each.rows || each.boxes?.length > 1);
  const sets = described.map((each, index) =>
    h("fieldset", { "data-field": index }, h("legend", {}, each.name), inputs(each, index)),
  );
  return [
    sets,
    (blocks || sets.length > 1) &&
      hint(
        "Leave a box empty if its reading is missing." +
          (blocks ? " Cells from a spreadsheet can be pasted into any box." : ""),
      ),
  ];
}

/** For each field of a form, the text of its boxes. */
export const entries = (form) =>
  [...form.querySelectorAll("fieldset")].map((set) =>
    [...set.querySelectorAll("textarea, input:not([type=radio]), :checked")].map((e) => e.value),
  );

/** Put back the `entries` that were typed in a form. */
export function refill(form, typed) {
  form.querySelectorAll("fieldset").forEach((set, i) =>
    set.querySelectorAll("textarea, input").forEach((box, j) => {
      if (box.type === "radio") box.checked = typed[i].includes(box.value);
      else box.value = typed[i][j] ?? "";
    }),
  );
}
