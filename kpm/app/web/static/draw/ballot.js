// Options to vote on, side by side.

import { h, key } from "./dom.js";
import { card } from "./option.js";

const SIDES = "abcdefgh";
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
export function ballot({ options }, order) {
  const cards = order.map((index, place) => {
    const letter = SIDES[place].toUpperCase();
    const [shortcut, sign] = order.length === 2 ? ARROWS[place] : [`${place + 1}`, `${place + 1}`];
    const element = card(options[index], `Option ${letter}`, letter);
    const attributes = {
      id: `choose-${letter}`,
      class: "choose",
      "aria-keyshortcuts": shortcut,
      "aria-describedby": `option-${letter}`,
    };
    element.id = `option-${letter}`;
    element.append(h("button", attributes, `Choose ${letter} `, key(sign)));
    Object.assign(element.dataset, { answer: SIDES[index], letter });
    return element;
  });
  return h("div", { class: "ballot" }, cards);
}
