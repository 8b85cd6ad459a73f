// Keeping the count, the favourite and the rest of the study's state up to date.

import { showContext } from "./context.js";
import { $, h } from "./draw/dom.js";
import { favourite } from "./draw/favourite.js";
import { call, insist } from "./link.js";
import { warn } from "./notices.js";
import { showKnobs } from "./position.js";
import { list } from "./readings.js";
import { rescue } from "./rescue.js";
import { remember, tab } from "./tab.js";

const POLL = 2000;
const POLL_WHILE_STALE = 300; // for each tab, so that a panel calls no more often than one voter

/** The server's latest word, and whether the favourite on screen is `stale`. */
export const status = {};

let waiting; // a new favourite, until the sound of the last one has ended
let timer;
let polls = 0;
let changes = 0;
let listener = () => {};

export const onStatus = (listen) => (listener = listen);

/** The study is about to change, so a status that is on its way is out of date. */
export const outdate = () => changes++;

export async function poll() {
  clearTimeout(timer);
  const [mine, before] = [++polls, changes];
  try {
    const reply = await insist("status", { version: status.version, key: tab.key });
    if (mine === polls && before === changes) {
      Object.assign(status, reply);
      remember({ stored: reply.stored });
      report(reply);
      listener();
      await rescue(reply.study);
    }
  } catch (refusal) {
    warn(refusal.message, "status");
  }
  const soon = Math.min(POLL, POLL_WHILE_STALE * (status.tabs || 1));
  if (mine === polls) timer = setTimeout(poll, status.fresh === false ? soon : POLL);
}

function report(reply) {
  const { name, done, budget, votes, favourite: best } = reply;
  const goal = budget && done <= budget ? budget : null;
  const noun = (votes ? "vote" : "result") + ((goal ?? done) === 1 ? "" : "s");
  $("name").textContent = name;
  document.title = name ? `${name} · kpm` : "kpm";
  $("count").textContent = goal ? `${done} of ${goal} ${noun}` : `${done} ${noun}`;
  Object.assign($("progress"), { hidden: !goal, max: goal ?? 1, value: done });
  $("invite").hidden = !reply.shared;
  if (best !== undefined) {
    waiting = best ? favourite(best, votes) : [];
    $("note").replaceChildren(...(best?.note ? [h("b", {}, "Note: "), best.note] : []));
  }
  if (waiting && [...$("favourite").querySelectorAll("audio")].every((each) => each.paused)) {
    $("favourite").hidden = waiting.length === 0;
    $("favourite").replaceChildren(...waiting);
    waiting = null;
  }
  status.stale = !reply.fresh || Boolean(waiting);
  showKnobs(reply.knobs);
  showContext(reply.context);
  if (reply.listed) list(reply.latest).catch(() => {}); // the next poll tries again
}

$("invite").addEventListener("click", async () => {
  try {
    const { link, code } = await call("invitation");
    $("invitation").querySelector("img").src = code;
    $("invitation").querySelector("code").textContent = link;
    $("invitation").showModal();
  } catch (error) {
    warn(error.message);
  }
});
