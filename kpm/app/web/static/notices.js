// What the page tells the person, and asks back.

import { $, button, h } from "./draw/dom.js";
import * as pace from "./pace.js";

const troubles = new Map(); // by what each is about

export const say = (text) => ($("said").textContent = text);

/** Show a trouble, or with no text clear it. One with the server goes before the rest. */
export function warn(text, about = "input") {
  if (text) troubles.set(about, text);
  else troubles.delete(about);
  const [first = ""] = ["answer", "undo", "status", ...troubles.keys()]
    .map((each) => troubles.get(each))
    .filter(Boolean);
  if ($("alert").textContent !== first) $("alert").textContent = first;
}

export const dismiss = (id) => $(id).replaceChildren();

/** Put a question in the element `id`. Each of the `replies` is a word and an action. */
export function ask(id, text, replies) {
  const reply = ([word, action]) =>
    button(word, () => {
      if (!pace.meant()) return; // the second click on Record can land here
      dismiss(id);
      action();
    });
  $(id).replaceChildren(h("p", {}, text), h("div", {}, replies.map(reply)));
  pace.shown();
}
