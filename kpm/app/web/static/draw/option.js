// One setting: its table, its pictures and its sounds.

import { fault, h } from "./dom.js";
import { player } from "./sound.js";

export function table(rows) {
  const row = ({ name, text, position }) => {
    const track = position !== null && h("span", { class: "track" });
    if (track) track.style.setProperty("--at", position);
    const value = h("div", {}, track, h("span", { class: "value" }, text));
    return h("tr", {}, h("th", { scope: "row" }, name), h("td", {}, value));
  };
  return rows.length > 0 && h("table", {}, h("tbody", {}, rows.map(row)));
}

/** A text, a picture or a sound. The key `letter`, if there is one, plays the sound. */
export function medium({ type, content }, name, letter) {
  if (type === "text") return h("p", { class: "text" }, content);
  if (type === "audio") return player(content, name, letter);
  // The element takes the picture's shape, so that its backdrop shows only through the picture.
  const load = ({ target }) =>
    target.style.setProperty("--ratio", target.naturalWidth / target.naturalHeight || 1);
  return h("img", { src: content, alt: name, draggable: "false", load });
}

/** With a `letter` it is to be voted on, and its table folds away behind what is shown. */
export function card(option, name, letter) {
  const settings = table(option.rows);
  const fold = settings && letter && option.media.length > 0;
  return h(
    "article",
    { "aria-label": name },
    fault(option.fault),
    option.media.map((each) => medium(each, option.name || name, letter)),
    option.name && h("h2", {}, option.name),
    fold ? h("details", {}, h("summary", {}, "Settings"), settings) : settings,
  );
}

const UNLOADED = 200; // ms to wait for a sound. Phones load none until it is played.

/** Resolves when all pictures and sounds in `element` are ready. Any that cannot be is replaced. */
export function loaded(element) {
  const ready = (each) =>
    new Promise((resolve) => {
      const whole = each.closest(".sound") ?? each;
      each.onload = each.onloadedmetadata = resolve;
      each.onerror = () => resolve(whole.replaceWith(fault("This browser cannot open the file.")));
      each.onsuspend = () => setTimeout(resolve, UNLOADED);
    });
  return Promise.all([...element.querySelectorAll("img, audio")].map(ready));
}
