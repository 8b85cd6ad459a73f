// Options to vote on, side by side.

import { h, hint, key } from "./dom.js";
import { fieldset } from "./fields.js";
import { card } from "./option.js";

const SIDES = "abcdefgh";
const PLACES = ["1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "8th"];
const ARROWS = [
  ["ArrowLeft", "←"],
  ["ArrowRight", "→"],
];

/** The options' indices, in a random order in which to show them. */
export function shuffled(count) {
  const order = [];
  for (let i = 0; i < count; i++) order.splice(Math.floor(Math.random() * (i + 1)), 0, i);
  return order;
}

/** A card for each option, in this `order`. Each carries the answer that choosing it stands for. */
export function ballot({ id, options, answers, ranks, fields }, order) {
  const letters = options.map((_, index) => SIDES[order.indexOf(index)].toUpperCase());
  const cards = order.map((index, place) => {
    const letter = letters[index];
    const [arrow, sign] = order.length === 2 ? ARROWS[place] : ["", `${place + 1}`];
    const element = card(options[index], `Option ${letter}`, letter);
    const attributes = {
      id: `choose-${letter}`,
      class: "choose",
      "aria-keyshortcuts": `${arrow} ${place + 1}`.trim(),
      "aria-describedby": `option-${letter}`,
    };
    element.id = `option-${letter}`;
    const sets = fields.filter((each) => each.point === index).map((f) => fieldset(f, letters));
    if (sets.length > 0) element.append(h("form", { "data-query": id }, sets));
    element.append(h("button", attributes, h("span", {}, `Choose ${letter}`), " ", key(sign)));
    Object.assign(element.dataset, { answer: answers[index], letter });
    return element;
  });
  const how = ranks && hint("Choose in order, best first. You may stop early.");
  const gallery = order.length > 2 ? " gallery" : "";
  return h("div", { class: `ballot${gallery}`, "data-options": order.length }, how, cards);
}

/** Mark each card of a ballot with its place among the answers that are `ranked`. */
export function showPlaces(element, ranked) {
  for (const card of element.querySelectorAll("[data-answer]")) {
    const { answer, letter } = card.dataset;
    const place = PLACES[ranked.indexOf(answer)];
    const button = card.querySelector(".choose");
    button.setAttribute("aria-pressed", Boolean(place));
    button.firstChild.textContent = place ? `${letter} is ${place}` : `Choose ${letter}`;
  }
}
