// Calls to the server, and the truth about what is safe while it does not answer.

import { warn } from "./notices.js";
import { tab } from "./tab.js";
import * as unsent from "./unsent.js";

const SLOW = 5000; // ms without a reply, after which the person is told
const HUNG = 30000; // ms after which a call is given up. A dead connection may never say so.
const RETRY = 1000;

/** The server understood, and said no. Sending the same again would not help. */
export class Refusal extends Error {}

function safety() {
  const earlier = tab.stored
    ? "What was recorded is safe in the study’s file."
    : "The study has no file: if its program has ended, the study has gone with it.";
  if (!tab.outbox) return tab.study ? earlier : "";
  const last = unsent.isKept(tab.outbox)
    ? "This browser keeps it, and sends it when this link is open and the study is back."
    : "Keep this tab open, or it will be lost.";
  return `Your last answer may not be recorded yet. ${last} ${earlier}`;
}

export async function call(path, body = {}, { keepalive = false, patience = HUNG } = {}) {
  const { voter, name, study, query } = tab;
  const giveUp = new AbortController();
  const timer = setTimeout(() => giveUp.abort(), patience);
  let response, reply;
  try {
    response = await fetch(`api/${path}`, {
      method: "POST",
      headers: {
        "Content-Type": "application/json",
        Authorization: `Bearer ${location.hash.slice(1)}`,
      },
      body: JSON.stringify({ voter, name, study, query, ...body }),
      keepalive,
      signal: giveUp.signal,
    });
    if (response.status !== 500) reply = await response.json();
  } catch {
    throw new Error(`The server is not answering. ${safety()}`);
  } finally {
    clearTimeout(timer);
  }
  if (response.status === 500) throw new Refusal("The server met an error: see its terminal.");
  if (response.ok) return reply;
  throw new ([400, 413].includes(response.status) ? Refusal : Error)(reply.error);
}

/** Calls until the server replies or refuses, reporting each obstacle. */
export async function insist(path, body = {}) {
  const slow = setTimeout(() => {
    const waiting = "The next question is taking a while to prepare.";
    warn(path === "question" ? waiting : `The server is not answering. ${safety()}`, path);
  }, SLOW);
  try {
    for (let patience = HUNG; ; ) {
      const start = Date.now();
      try {
        return await call(path, body, { patience });
      } catch (error) {
        if (error instanceof Refusal) throw error;
        clearTimeout(slow);
        warn(error.message, path);
        if (Date.now() - start >= patience) patience *= 2; // it may be a large picture, slowly
        await new Promise((resolve) => setTimeout(resolve, RETRY));
      }
    }
  } finally {
    clearTimeout(slow);
    warn("", path);
  }
}
