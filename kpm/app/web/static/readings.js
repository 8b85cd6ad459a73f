// The list of past readings, any of which opens into a form to be corrected.

import { box, changedValues } from "./context.js";
import { $, button, h, hint, label } from "./draw/dom.js";
import { entries, fields, refill } from "./draw/fields.js";
import { call } from "./link.js";
import { dismiss, warn } from "./notices.js";
import { pasted } from "./paste.js";

const MORE = 50; // earlier readings that each click adds to the list

let count; // how many to list, once the person has asked for more
let listed = null; // the version of the study that is on screen
let send;

/** `correct(query, entries, more)` sends a correction, with its `context` and whether it `failed`. */
export const onCorrect = (correct) => (send = correct);

export function closeForm() {
  const form = $("readings").querySelector("form");
  if (form?.contains(document.activeElement)) $("readings").focus({ preventScroll: true });
  form?.remove();
}

async function open(item, query) {
  const past = await call("reading", { query });
  const save = async (failed) => {
    if (!(await pasted())) return;
    send(query, entries(form), { context: changedValues(form), failed, seen: past.seen });
  };
  const submit = (event) => {
    event.preventDefault();
    save(false);
  };
  const cancel = () => {
    dismiss("doubt");
    warn("");
    closeForm();
  };
  const form = h(
    "form",
    { "aria-label": `Correct reading ${query}`, "data-query": query, submit },
    fields(past.fields),
    past.context.length > 0 && h("div", { class: "boxes" }, past.context.map(box)),
    h(
      "div",
      {},
      h("button", { class: "choose" }, "Save"),
      !past.failed && button("Save as failed", () => save(true)),
      button("Cancel", cancel),
    ),
  );
  if (past.entries) refill(form, past.entries);
  closeForm();
  item.append(form);
  form.querySelector("input, textarea").focus();
}

function line({ id, setting, context, result, noise, limits, correctable }) {
  const edit = () => open(item, id).catch((error) => warn(error.message));
  const read = limits.map((each) => h("span", { class: each.exceeded && "exceeded" }, each.text));
  const told = h("p", { class: "told" }, h("b", {}, noise ? `${result} ± ${noise}` : result), read);
  const item = h(
    "li",
    {},
    h("span", { class: "hint" }, `${id}`),
    h("div", {}, told, hint(context ? `${setting} · context ${context}` : setting)),
    correctable && button("Correct", edit, { "aria-label": `Correct reading ${id}` }),
  );
  return item;
}

/** Bring the list up to this version of the study, unless a reading is being corrected. */
export async function list(version) {
  const editing = () => $("readings").querySelector("form");
  if (version === listed || editing()) return;
  const { total, readings } = await call("readings", { count });
  if (editing()) return;
  listed = version;
  const earlier = () => {
    count = readings.length + MORE;
    closeForm();
    list(null).catch((error) => warn(error.message));
  };
  const lines = readings.map(line);
  $("readings").hidden = total === 0;
  $("readings").replaceChildren(label("Past readings"), h("ol", {}, lines));
  if (total > readings.length) $("readings").append(button("Show earlier ones", earlier));
}
