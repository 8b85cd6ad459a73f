// The page's turn: show a question, and send its answer.

import { isContextUnsent, onContext } from "./context.js";
import { ballot, showPlaces, shuffled } from "./draw/ballot.js";
import { $ } from "./draw/dom.js";
import { entries, refill } from "./draw/fields.js";
import { measurement } from "./draw/measurement.js";
import { loaded } from "./draw/option.js";
import { call, insist } from "./link.js";
import { introduce } from "./name.js";
import { ask, dismiss, say, warn } from "./notices.js";
import * as pace from "./pace.js";
import { pasted } from "./paste.js";
import { onPosition } from "./position.js";
import { closeForm, onCorrect } from "./readings.js";
import { onStatus, outdate, poll, status } from "./status.js";
import { identify, remember, tab } from "./tab.js";
import * as unsent from "./unsent.js";

const UNDOABLE = 100; // answers that a tab remembers

let asked = null; // the question on screen
let busy = true;

const finished = () => Boolean(status.budget && status.done >= status.budget && !tab.unlimited);
const faulty = () => Boolean($("question").querySelector(".fault"));
const outdated = () => Boolean(asked && status.outdated === asked.id);
const isRanking = () => !finished() && tab.ranked.length > 0;
const isQuick = () => asked.vote && asked.fields.length === 0; // nobody measures at it

/** Show the controls that make sense now. */
function arrange() {
  const open = asked && !finished();
  const visible = {
    question: open,
    outdated: open && outdated() && !isQuick(),
    changed: !status.withdrawn,
    withdrawn: status.withdrawn,
    position: !finished() && status.knobs?.length > 0,
    retry: !finished() && (asked ? faulty() : !busy),
    more: finished(),
    send: open && asked.ranks && !faulty(),
    tie: open && asked.vote && !faulty(),
    fail: open && (!asked.vote || asked.fields.length > 0 || faulty()),
    skip: open,
    undo: asked,
    updating: finished() && status.stale,
  };
  for (const [id, shown] of Object.entries(visible)) $(id).hidden = !shown;
  $("undo").setAttribute("aria-disabled", tab.answered.length === 0 && !isRanking());
  $("favourite").setAttribute("aria-busy", Boolean(status.stale));
  for (const each of $("favourite").querySelectorAll(".takeaway button"))
    each.disabled = Boolean(visible.updating);
  if (asked?.ranks) showPlaces($("question"), tab.ranked);
  $("send").setAttribute("aria-disabled", tab.ranked.length === 0);
  $("question").setAttribute("aria-busy", busy);
  document.body.classList.toggle("finished", finished());
  document.body.classList.toggle("voting", Boolean(asked?.vote));
  if (finished())
    $("title").textContent = status.votes ? "Here is your favourite" : "Here is the best setting";
  else if (asked) $("title").textContent = asked.title;
}

async function show(ready) {
  asked = null;
  const next = ready ?? (await insist("question"));
  if (next.study !== tab.study)
    remember({ study: next.study, query: null, answered: [], draft: null, unlimited: false });
  if (next.id !== tab.query || !tab.order)
    remember({ query: next.id, order: shuffled(next.options.length), ranked: [] });
  const element = next.vote ? ballot(next, tab.order) : measurement(next);
  if (tab.draft?.query === next.id) refill(element, tab.draft.entries);
  await loaded(element);
  const focused = $("question").contains(document.activeElement) && document.activeElement;
  $("question").replaceChildren(element);
  $("question").dataset.id = next.id;
  asked = next;
  if (next.vote) for (const each of element.querySelectorAll(".choose")) each.disabled = faulty();
  arrange();
  const target = isQuick() ? $(focused.id) : element.querySelector("input, textarea, button");
  if (focused) (target ?? $("title")).focus({ preventScroll: true });
  scrollTo(0, 0); // on a phone, the start of the new question is above the button that was pressed
  pace.shown();
}

/** The server has a question about the answer, and has not recorded it. */
function askBack(outbox, { text, replies }) {
  const again = (more) => () => turn({ ...outbox, body: { ...outbox.body, ...more } });
  const form = document.querySelector(`form[data-query="${outbox.body.query}"]`);
  ask("doubt", `Not recorded yet. ${text}`, [
    ...replies.map(([word, more]) => [word, again(more)]),
    ["Go back", () => form?.querySelector("input, textarea")?.focus()],
  ]);
}

/** Send the outbox. If that settles the question on screen, gives the reply. */
async function deliver(outbox) {
  const { path, body, said, order } = outbox;
  unsent.keep(outbox);
  outdate();
  let reply;
  try {
    const next = body.voter === tab.voter && body.action !== "correct";
    reply = await insist(path, { ...body, next });
  } finally {
    // Another study at this address refuses it, but its own may yet come back.
    if (reply || (await call("status").catch(() => ({}))).study === body.study) unsent.drop(outbox);
    remember({ outbox: null });
  }
  outdate();
  Object.assign(status, { done: reply.done, stale: true });
  if (reply.doubt) {
    askBack(outbox, reply.doubt);
    return false;
  }
  say(reply.repeat ? "That answer was already recorded." : said);
  const same = (each) => each.query === body.query && each.edit === body.edit;
  const answered = tab.answered.filter((each) => !same(each));
  if (body.edit) {
    if (path !== "undo") answered.push({ query: body.query, by: body.voter, edit: body.edit });
    remember({ answered: answered.slice(-UNDOABLE) });
    closeForm();
    return false;
  }
  if (path === "undo") {
    const draft = reply.entries && { query: reply.query, entries: reply.entries };
    remember({ answered, query: reply.query, order, draft, ranked: [] });
  } else {
    answered.push({ query: body.query, by: body.voter, order });
    remember({ answered: answered.slice(-UNDOABLE), draft: null });
  }
  return reply;
}

/** Send what is in the outbox, and show the next question. One such turn runs at a time. */
async function turn(outbox = tab.outbox) {
  if (busy) return;
  busy = true;
  remember({ outbox });
  if (outbox) say("");
  dismiss("doubt");
  warn("");
  arrange();
  try {
    const settled = outbox && (await deliver(outbox));
    if (!outbox || settled || !asked) await show(settled?.next);
  } catch (refusal) {
    warn(refusal.message);
    // A form keeps what was typed, to be corrected. Anything else is replaced.
    const typed = asked && (!asked.vote || outbox?.body.edit);
    // A correction that cannot be undone must not stand in the way of earlier answers.
    if (outbox?.body.edit)
      remember({ answered: tab.answered.filter(({ edit }) => edit !== outbox.body.edit) });
    if (outbox && !typed) await show().catch(() => {});
  }
  busy = false;
  arrange();
  poll();
}

function answer(said, action, entries = [], more = {}) {
  const { voter, name, study, query, order } = tab;
  const body = { voter, name, study, query, action, entries, shown: order, check: true, ...more };
  if (["tell", "fail"].includes(action) && isContextUnsent())
    return warn("Not recorded yet. Press Change to set the context that you entered.");
  if (!busy && pace.meant()) turn({ path: "answer", body, said, order });
}

function undo() {
  if (isRanking()) return rank(tab.ranked.slice(0, -1));
  const { query, by, order, edit } = tab.answered.at(-1) ?? {};
  const body = { voter: tab.voter, study: tab.study, query, by, edit };
  const said = edit ? `The correction of reading ${query} is undone.` : "Undone. Here it is again.";
  if (query && !busy && pace.meant()) turn({ path: "undo", body, said, order });
}

/** Send a correction, under a name by which it is recorded once and can be undone. */
function correct(query, typed, more) {
  const parts = [...crypto.getRandomValues(new Uint32Array(2))];
  const edit = parts.map((part) => part.toString(16).padStart(8, "0")).join("");
  answer("Corrected.", "correct", typed, { ...more, query, edit });
}

/** Say that it gave no result, with the readings of any limits. */
async function fail() {
  await pasted(); // a block that was refused is no reason to keep a failure back
  answer("Recorded as failed. Settings near it will be avoided.", "fail", entries($("question")));
}

/** Send a vote, with the readings of any limits. */
async function vote(said, chosen) {
  if (asked?.fields.length && !(await pasted())) return;
  answer(said, "tell", [chosen, ...entries($("question")).slice(1)]);
}

/** A card is the answer or, in a ranking, takes the next place or gives its own up. */
function choose({ answer: chosen, letter }) {
  if (!asked?.ranks) return vote(`You chose ${letter}.`, [chosen]);
  const others = tab.ranked.filter((each) => each !== chosen);
  rank(others.length < tab.ranked.length ? others : [...others, chosen]);
}

function rank(ranked) {
  if (busy) return;
  if (ranked.length === 0) pace.shown(); // a second press of Undo would retract the last vote
  remember({ ranked });
  say(ranked.length > 0 ? "This ranking is not sent yet." : "");
  arrange();
}

const skip = () => answer("Skipped.", "skip");

const buttons = {
  send: () => tab.ranked.length && vote("Your ranking is recorded.", tab.ranked),
  tie: () => vote("You called it a tie.", ["tie"]),
  fail,
  skip,
  replan: skip,
  undo,
  retry: () => turn(),
  again: () => call("favourite").then(poll, (error) => warn(error.message)),
  more() {
    if (!pace.meant()) return; // the last vote's second click can land here
    remember({ unlimited: true });
    arrange();
    $("title").focus();
  },
};

document.addEventListener("click", ({ target, detail }) => {
  if (detail > 1) return;
  // Anywhere on a card chooses it, except on what has a use of its own.
  const selecting = !target.closest("button, img") && !getSelection().isCollapsed;
  const aside = selecting || target.closest(".sound, details, fieldset") || faulty();
  const card = !aside && target.closest("[data-answer]");
  if (card) choose(card.dataset);
  else buttons[target.closest("button")?.id]?.();
});

document.addEventListener("input", ({ target }) => {
  if (target.closest("form[data-query]")) dismiss("doubt"); // it was about other numbers
  if (asked && $("question").contains(target))
    remember({ draft: { query: asked.id, entries: entries($("question")) } });
});

$("question").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (asked?.vote) document.activeElement.blur(); // which brings the voting keys back
  else if (await pasted()) answer("Recorded.", "tell", entries(event.target));
});

document.addEventListener("keydown", (event) => {
  const { key, repeat, target } = event;
  if (repeat && key === "Enter" && !target.closest("textarea")) event.preventDefault();
  if (repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!asked?.vote || document.querySelector("dialog[open]")) return;
  if (target.closest("input, select, textarea")) return;
  const button = document.querySelector(`[aria-keyshortcuts~="${CSS.escape(key)}" i]`);
  if (!button?.offsetParent) return;
  event.preventDefault();
  button.click();
});

$("naming").addEventListener("close", arrange);
onCorrect(correct);
onContext(poll);
onPosition(() => (asked ? poll() : turn()));
onStatus(() => {
  if (busy) return;
  arrange();
  // A pair is replaced at once. A setting is not, since someone may be measuring at it.
  if (outdated() && isQuick() && !$("doubt").firstChild) {
    remember({ query: null });
    turn();
  }
});

addEventListener("hashchange", () => location.reload());
addEventListener("pagehide", () => call("leave", {}, { keepalive: true }).catch(() => {}));

const former = await identify();
if (former) await insist("leave", { voter: former });
await poll(); // first, so that a question that a closed tab has answered is not asked again
await introduce(status);
busy = false;
turn();
