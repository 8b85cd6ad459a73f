// The tab's memory, which outlives a reload, and its calls to the server.

const hex = () =>
  [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(16).padStart(8, "0"));

/**
 * `query` is on screen, `flipped` or not. `answered` lists those that can be undone. `outbox` is an
 * answer or an undo that the server has not acknowledged: it is safe to send it again. `draft` is
 * what was last typed in a form, with its query.
 */
export const tab = JSON.parse(sessionStorage.getItem("kpm")) ?? {
  voter: hex().join(""),
  study: null,
  query: null,
  flipped: false,
  answered: [],
  outbox: null,
  draft: null,
  unlimited: false,
};

export function remember(changes) {
  Object.assign(tab, changes);
  try {
    sessionStorage.setItem("kpm", JSON.stringify(tab));
  } catch {
    // A huge pasted reading can exceed the quota. It is still sent.
  }
}

/** The server understood, and said no. Sending the same again would not help. */
export class Refusal extends Error {}

export async function call(path, body = {}, keepalive = false) {
  const { voter, study, query } = tab;
  const response = await fetch(`api/${path}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      Authorization: `Bearer ${location.hash.slice(1)}`,
    },
    body: JSON.stringify({ voter, study, query, ...body }),
    keepalive,
  }).catch(() => {
    throw new Error(
      "The server is not answering. Nothing is lost: this page will carry on when it is back.",
    );
  });
  if (response.status === 500) throw new Refusal("The server met an error: see its terminal.");
  const reply = await response.json();
  if (response.ok) return reply;
  throw new ([400, 413].includes(response.status) ? Refusal : Error)(reply.error);
}

/** Calls until the server replies or refuses, reporting each obstacle. */
export async function insist(path, body, report) {
  for (;;) {
    try {
      return await call(path, body);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      report(error.message);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}
