// Elements for what the server sends. Text only ever becomes text nodes and attribute values.

function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const fault = (text) => text && h("p", { class: "fault", role: "alert" }, text);

function table(rows) {
  const row = ({ name, text, position }) => {
    const track = position !== null && h("span", { class: "track" });
    if (track) track.style.setProperty("--at", position);
    const value = h("div", {}, track, h("span", { class: "value" }, text));
    return h("tr", {}, h("th", { scope: "row" }, name), h("td", {}, value));
  };
  return rows.length > 0 && h("table", {}, h("tbody", {}, rows.map(row)));
}

function medium({ type, content }, label) {
  if (type === "text") return h("p", { class: "text" }, content);
  if (type === "image") return h("img", { src: content, alt: label, draggable: "false" });
  return h("audio", { src: content, controls: true, "aria-label": label });
}

const figures = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([name, text]) => h("div", {}, h("dt", {}, name), h("dd", {}, text))),
  );

function card(option, label, folded) {
  const settings = table(option.rows);
  const fold = settings && folded && option.media.length > 0;
  return h(
    "article",
    { "aria-label": label },
    fault(option.fault),
    option.media.map((each) => medium(each, option.name || label)),
    option.name && h("h2", {}, option.name),
    fold ? h("details", {}, h("summary", {}, "Settings"), settings) : settings,
  );
}

/** Two cards. Each carries the answer that choosing it stands for. */
function ballot({ options }, flipped) {
  const side = (place) => {
    const index = flipped ? 1 - place : place;
    const [letter, key, arrow] = place ? ["B", "ArrowRight", "→"] : ["A", "ArrowLeft", "←"];
    const element = card(options[index], `Option ${letter}`, true);
    const hint = h("kbd", { "aria-hidden": "true" }, arrow);
    const attributes = {
      id: key,
      class: "choose",
      "aria-keyshortcuts": key,
      "aria-describedby": `option-${letter}`,
    };
    element.id = `option-${letter}`;
    element.append(h("button", attributes, `Choose ${letter} `, hint));
    Object.assign(element.dataset, { answer: "ab"[index], letter });
    return element;
  };
  return h("div", { class: "pair" }, side(0), side(1));
}

function field({ name, shape, choices, boxes }, index) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  let inputs;
  if (choices) {
    const radio = (value) => h("input", { type: "radio", name: index, value, required: true });
    inputs = h(
      "div",
      { class: "choices" },
      choices.map(([v, word]) => h("label", {}, radio(v), word)),
    );
  } else if (boxes) {
    const box = (label) =>
      h("label", {}, label, h("input", { "aria-label": `${name} ${label}`.trim(), ...plain }));
    inputs = h("div", { class: shape.length > 1 ? "boxes matrix" : "boxes" }, boxes.map(box));
    inputs.style.setProperty("--columns", shape.at(-1) ?? 1);
  } else {
    const placeholder = `Paste ${shape.join(" × ")} numbers, row by row`;
    inputs = h("textarea", { rows: 7, placeholder, "aria-label": name, ...plain });
  }
  return h("fieldset", {}, h("legend", {}, name), inputs);
}

/** The setting to try, the reasons for it, and a form for the readings. */
function measurement({ options, fields, invasive, reason, why }) {
  const cards = options.map((option, i) => {
    const label = options.length > 1 ? `Setting ${"AB"[i]}` : "Setting to try";
    const element = card(option, label, false);
    element.prepend(h("h2", { class: "label" }, label));
    return element;
  });
  const names = { gap: "Expected gap", information: "Information", probability: "Probability" };
  const known = Object.entries(why).filter(([, text]) => text !== null);
  const reasons = h(
    "section",
    { class: "why", "aria-label": "Why this measurement" },
    h("h2", { class: "label" }, "Why this measurement"),
    invasive && h("p", { class: "invasive" }, "Invasive: production stops while it is taken."),
    h("p", {}, reason),
    known.length > 0 && figures(known.map(([key, text]) => [names[key], text])),
  );
  const several = fields.length > 1 || fields.some((each) => each.boxes?.length > 1);
  const form = h(
    "form",
    { "aria-label": "Readings" },
    h("h2", { class: "label" }, "Readings"),
    fields.map(field),
    fields.length === 0 && h("p", { class: "hint" }, "There is nothing to read. Run this setting."),
    several && h("p", { class: "hint" }, "Leave a box empty if its reading is missing."),
    h("button", { class: "choose" }, fields.length ? "Record" : "Done"),
  );
  form.querySelector("input, textarea, button").setAttribute("aria-describedby", "setting");
  return h("div", { class: "measurement" }, h("div", { id: "setting" }, cards, reasons), form);
}

export const question = (asked, flipped) =>
  asked.vote ? ballot(asked, flipped) : measurement(asked);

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
      else box.value = typed[i][j];
    }),
  );
}

export function favourite(best, votes) {
  if (!best.rows) return [fault(best.fault)];
  const percent = Math.min(99, Math.round(100 * best.sure));
  const words = percent < 50 ? "Still exploring" : percent < 80 ? "Getting closer" : "Nearly there";
  const shown = best.media.map((each) => medium(each, best.name || "The favourite"));
  const setting = h(
    "div",
    {},
    h("h2", { class: "label" }, votes ? "Favourite" : "Best setting"),
    fault(best.fault),
    best.name && h("h3", {}, best.name),
    table(best.rows),
  );
  const sure = h(
    "div",
    {},
    h("h2", { class: "label" }, "How sure"),
    h("p", { class: "sure" }, h("b", {}, `${percent}%`), " ", words),
    h("progress", { max: 100, value: percent, "aria-label": "How sure" }),
    h(
      "p",
      { class: "hint" },
      "of the way from an average option to the best one, by the study’s own estimate",
    ),
    figures(Object.entries(best.figures)),
  );
  return [shown.length > 0 && h("div", { class: "shown" }, shown), setting, sure].filter(Boolean);
}

/** Resolves when all pictures and sounds in `element` are ready. Any that cannot be is replaced. */
export function loaded(element) {
  const ready = (each) =>
    new Promise((resolve) => {
      each.onload = each.onloadedmetadata = resolve;
      each.onerror = () => resolve(each.replaceWith(fault("This browser cannot open the file.")));
      each.onsuspend = () => setTimeout(resolve, 200); // phones load no sound until it is played
    });
  return Promise.all([...element.querySelectorAll("img, audio")].map(ready));
}
