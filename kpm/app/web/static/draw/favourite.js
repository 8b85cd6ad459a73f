// The study's answer so far, and how far to trust it.

import { fault, figures, h, hint, label } from "./dom.js";
import { medium, table } from "./option.js";
import { ranking, voters } from "./standings.js";
import { takeaway } from "./takeaway.js";

/** A note says that the model may be wrong, and then so may its estimate of its own progress. */
function verdict(percent, note) {
  if (note) return "but see the note";
  return percent < 50 ? "Still exploring" : percent < 80 ? "Getting closer" : "Nearly there";
}

function limit({ name, ends, expected, read, exceeded }) {
  const known = [
    ["Must be", ends],
    ["Expected here", expected],
    ["Readings", read],
    ["Exceeded in", exceeded === 1 ? "1 query" : `${exceeded} queries`],
  ];
  return h("div", {}, label("Limit"), h("h3", {}, name), figures(known));
}

export function favourite(best, votes) {
  const trouble = best.fault && [fault(best.fault), h("button", { id: "again" }, "Try again")];
  if (!best.rows) return trouble;
  const percent = Math.min(99, Math.round(100 * best.sure));
  const shown = best.media.map((each) => medium(each, best.name || "The favourite"));
  const setting = h(
    "div",
    {},
    label(votes ? "Favourite" : "Best setting"),
    trouble,
    best.name && h("h3", {}, best.name),
    table(best.rows),
    best.context && hint(`For the context ${best.context}`),
  );
  const sure = h(
    "div",
    { class: best.note ? "doubted" : false },
    label("How sure"),
    h("p", { class: "sure" }, h("b", {}, `${percent}%`), " ", verdict(percent, best.note)),
    h("progress", { max: 100, value: percent, "aria-label": "How sure" }),
    hint("of the way from an average option to the best one, by the study’s own estimate"),
    figures(Object.entries(best.figures)),
  );
  const media = shown.length > 0 && h("div", { class: "shown" }, shown);
  const more = [
    best.limits.length > 0 && h("div", { class: "limits" }, best.limits.map(limit)),
    best.ranking && ranking(best.ranking),
    best.voters.length > 0 && voters(best.voters),
  ];
  const saving = takeaway(best, votes ? "favourite" : "best");
  return [media, setting, sure, ...more, saving].filter(Boolean);
}
