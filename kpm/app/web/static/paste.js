// Spreading a pasted block over the boxes of a form. The server reads it, as it does a large one.

import { call } from "./link.js";
import { warn } from "./notices.js";

let pasting = Promise.resolve(true);

/** Resolves once the boxes are filled. It is false if a paste that was under way was refused. */
export const pasted = () => pasting;

document.addEventListener("paste", (event) => {
  const set = event.target.closest?.("form[data-query] fieldset");
  const boxes = set?.querySelectorAll("input:not([type=radio])") ?? [];
  const text = event.clipboardData.getData("text/plain");
  // One cell goes into one box. A spreadsheet ends even that with a new line.
  const cell = text.replace(/\r?\n$/, "");
  if (!boxes.length || !/[\t\n;]|\S +\S|,.*,|^\[/.test(cell)) return;
  event.preventDefault();
  const body = { query: Number(set.form.dataset.query), field: Number(set.dataset.field), text };
  pasting = call("paste", body)
    .then(({ cells }) => {
      for (const [field, texts] of Object.entries(cells))
        for (const [i, box] of set.form.querySelectorAll(`[data-field="${field}"] input`).entries())
          box.value = texts[i];
      boxes[0].dispatchEvent(new Event("input", { bubbles: true }));
      warn("");
      return true;
    })
    .catch((error) => {
      warn(`Nothing was pasted. ${error.message}`);
      return false;
    })
    .finally(() => (pasting = Promise.resolve(true)));
});
