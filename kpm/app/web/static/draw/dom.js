// Making elements. Text only ever becomes text nodes and attribute values.

export const $ = (id) => document.getElementById(id);

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const button = (text, click, attributes = {}) =>
  h("button", { type: "button", click, ...attributes }, text);

export const label = (text) => h("h2", { class: "label" }, text);

export const hint = (text) => h("p", { class: "hint" }, text);

export const key = (text) => h("kbd", { "aria-hidden": "true" }, text);

export const fault = (text) => text && h("p", { class: "fault", role: "alert" }, text);

export const figures = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([name, text]) => h("div", {}, h("dt", {}, name), h("dd", {}, text))),
  );

/** The attributes of a box that takes exactly what is typed. */
export const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
