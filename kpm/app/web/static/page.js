// The page's behaviour: show a question, send its answer, keep the favourite up to date.

import * as draw from "./draw.js";
import { call, insist, remember, tab } from "./link.js";

const DOUBLE_CLICK = 400; // ms. The next pair comes so soon that a second click would land on it.
const POLL = 2000;
const POLL_WHILE_STALE = 300;

const $ = (id) => document.getElementById(id);
let asked = null; // the question on screen
let status = {};
let busy = false;
let lastClick = -Infinity;
let pollTimer;
let polls = 0;
let offline = false;

function warn(text) {
  if ($("alert").textContent !== text) $("alert").textContent = text;
}

const finished = () => Boolean(status.budget && status.done >= status.budget && !tab.unlimited);
const faulty = () => Boolean($("question").querySelector(".fault"));

/** Show the controls that make sense now. */
function arrange() {
  const open = asked && !finished();
  const visible = {
    question: open,
    retry: !finished() && (asked ? faulty() : !busy),
    more: finished(),
    tie: open && asked.vote && !faulty(),
    fail: open && (!asked.vote || faulty()),
    skip: open,
    undo: asked,
  };
  for (const [id, shown] of Object.entries(visible)) $(id).hidden = !shown;
  $("undo").setAttribute("aria-disabled", tab.answered.length === 0);
  $("question").setAttribute("aria-busy", busy);
  document.body.classList.toggle("finished", finished());
  document.body.classList.toggle("voting", Boolean(asked?.vote));
  if (finished())
    $("title").textContent = status.votes ? "Here is your favourite" : "Here is the best setting";
  else if (asked) $("title").textContent = asked.title;
}

async function show() {
  const next = await insist("question", {}, warn);
  if (next.study !== tab.study)
    remember({ study: next.study, query: null, answered: [], draft: null, unlimited: false });
  if (next.id !== tab.query) remember({ query: next.id, flipped: Math.random() < 0.5 });
  const element = draw.question(next, tab.flipped);
  if (tab.draft?.query === next.id) draw.refill(element, tab.draft.entries);
  await draw.loaded(element);
  const focused = $("question").contains(document.activeElement) && document.activeElement;
  $("question").replaceChildren(element);
  $("question").dataset.id = next.id;
  asked = next;
  if (next.vote)
    for (const button of element.querySelectorAll("button")) button.disabled = faulty();
  arrange();
  const target = next.vote ? $(focused.id) : element.querySelector("input, textarea, button");
  if (focused) (target ?? $("title")).focus({ preventScroll: true });
  if (!next.vote) scrollTo(0, 0); // on a phone, the new setting is above the form
}

async function deliver() {
  const { path, body, said, flipped } = tab.outbox;
  polls++; // a status on its way is out of date
  const reply = await insist(path, body, warn).finally(() => (tab.outbox = null));
  if (tab.draft?.query === body.query) tab.draft = null;
  const answered = tab.answered.filter((each) => each.query !== body.query);
  if (path === "undo") remember({ answered, query: reply.query, flipped });
  else remember({ answered: [...answered.slice(-99), { query: body.query, flipped }] });
  status.done = reply.done;
  $("said").textContent = reply.repeat ? "That answer was already recorded." : said;
}

/** Send what is in the outbox, and show the next question. One such turn runs at a time. */
async function turn(outbox = tab.outbox) {
  if (busy) return;
  busy = true;
  remember({ outbox });
  $("said").textContent = "";
  arrange();
  try {
    if (outbox) await deliver();
    asked = null;
    await show();
    warn("");
  } catch (refusal) {
    remember({});
    warn(refusal.message);
    // A form keeps what was typed, to be corrected. Anything else is replaced.
    if (outbox && !(asked && !asked.vote)) await show().catch(() => (asked = null));
  }
  busy = false;
  arrange();
  poll();
}

function answer(said, action, entries = []) {
  const body = { study: tab.study, query: tab.query, action, entries };
  turn({ path: "answer", body, said, flipped: tab.flipped });
}

function undo() {
  const { query, flipped } = tab.answered.at(-1) ?? {};
  if (!query) return;
  turn({
    path: "undo",
    body: { study: tab.study, query },
    said: "Undone. Here it is again.",
    flipped,
  });
}

async function poll() {
  clearTimeout(pollTimer);
  const mine = ++polls;
  try {
    const reply = await call("status", { version: status.version });
    if (mine !== polls) return;
    status = reply;
    if (offline && !busy) warn("");
    offline = false;
    report();
  } catch (error) {
    offline = true;
    warn(error.message);
  }
  if (mine === polls)
    pollTimer = setTimeout(poll, status.fresh || offline ? POLL : POLL_WHILE_STALE);
}

function report() {
  const { name, done, budget, votes, favourite } = status;
  const goal = budget && done <= budget ? budget : null;
  const noun = (votes ? "vote" : "result") + ((goal ?? done) === 1 ? "" : "s");
  $("name").textContent = name;
  document.title = name ? `${name} · kpm` : "kpm";
  $("count").textContent = goal ? `${done} of ${goal} ${noun}` : `${done} ${noun}`;
  Object.assign($("progress"), { hidden: !goal, max: goal ?? 1, value: done });
  if (favourite !== undefined) {
    $("favourite").hidden = !favourite;
    $("favourite").replaceChildren(...(favourite ? draw.favourite(favourite, votes) : []));
  }
  $("favourite").setAttribute("aria-busy", !status.fresh);
  if (!busy) arrange();
}

const buttons = {
  tie: () => answer("You called it a tie.", "tell", [["tie"]]),
  skip: () => answer("Skipped.", "skip"),
  fail: () => answer("Recorded as failed. Settings near it will be avoided.", "fail"),
  undo,
  retry: () => turn(),
  more() {
    remember({ unlimited: true });
    arrange();
    $("title").focus();
  },
};

document.addEventListener("click", (event) => {
  const { target, detail, timeStamp } = event;
  const button = target.closest("button");
  // Anywhere on a card chooses it, except on what has a use of its own.
  const aside = !button && (target.closest("audio, details") || !getSelection().isCollapsed);
  const card = !aside && !faulty() && target.closest("[data-answer]");
  if (!button && !card) return;
  if (detail > 1 || (detail && timeStamp - lastClick < DOUBLE_CLICK)) return event.preventDefault();
  if (detail) lastClick = timeStamp;
  if (card) answer(`You chose ${card.dataset.letter}.`, "tell", [[card.dataset.answer]]);
  else buttons[button?.id]?.();
});

document.addEventListener("input", ({ target }) => {
  if (asked && target.form)
    remember({ draft: { query: asked.id, entries: draw.entries(target.form) } });
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  answer("Recorded.", "tell", draw.entries(event.target));
});

document.addEventListener("keydown", (event) => {
  const { key, repeat, target } = event;
  if (repeat && key === "Enter" && !target.closest("textarea")) event.preventDefault();
  if (repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!asked?.vote || target.closest("audio")) return;
  const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}" i]`);
  if (!button?.offsetParent) return;
  event.preventDefault();
  button.click();
});

// One sound at a time.
document.addEventListener(
  "play",
  ({ target }) =>
    document.querySelectorAll("audio").forEach((each) => each !== target && each.pause()),
  true,
);

addEventListener("hashchange", () => location.reload());
addEventListener("pagehide", () => call("leave", {}, true).catch(() => {}));

turn();
