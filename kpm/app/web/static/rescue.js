// Sending the answers that closed tabs left behind.

import { call, Refusal } from "./link.js";
import { ask, say } from "./notices.js";
import { isOpen, tab } from "./tab.js";
import * as unsent from "./unsent.js";

const QUOTED = 300; // the most characters of a reading to repeat in a notice
let working = false;

/** Resolves once it is recorded or put to the person. It stays kept until it is settled. */
async function send(outbox, reply = {}) {
  let doubt;
  try {
    ({ doubt } = await call(outbox.path, { name: null, ...outbox.body, ...reply }));
  } catch (error) {
    if (!(error instanceof Refusal)) return;
    doubt = { text: error.message, replies: [] };
  }
  if (!doubt) {
    unsent.drop(outbox);
    return say("An answer that a closed tab had left is now recorded.");
  }
  const typed = (outbox.body.entries ?? []).flat().join(" ").slice(0, QUOTED);
  ask("rescued", `A closed tab left an answer that is not recorded: ${typed}. ${doubt.text}`, [
    ...doubt.replies.map(([word, more]) => [word, () => send(outbox, { ...reply, ...more })]),
    ["Discard it", () => unsent.drop(outbox)],
  ]);
}

export async function rescue(study) {
  if (working) return;
  working = true;
  for (const outbox of unsent.all(study)) {
    if (document.getElementById("rescued").firstChild) break;
    const { voter, query } = outbox.body;
    const mine = tab.outbox?.body.voter === voter && tab.outbox.body.query === query;
    if (!mine && !(await isOpen(voter)) && unsent.isKept(outbox)) await send(outbox);
  }
  working = false;
}
