// Answers that the server has not acknowledged, kept where they outlive their tab.

const PREFIX = "kpm-unsent";

const keyOf = ({ path, body }) =>
  [PREFIX, body.study, body.voter, body.query, path, body.action].join("/");

/** Some browsers forbid this storage, and a huge reading can exceed its quota. */
function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

export const keep = (outbox) =>
  attempt(() => localStorage.setItem(keyOf(outbox), JSON.stringify(outbox)));

export const drop = (outbox) => attempt(() => localStorage.removeItem(keyOf(outbox)));

export const isKept = (outbox) => attempt(() => keyOf(outbox) in localStorage, false);

/** Those of all tabs, for this study. */
export const all = (study) =>
  attempt(
    () =>
      Object.keys(localStorage)
        .filter((key) => key.startsWith(`${PREFIX}/${study}/`))
        .map((key) => JSON.parse(localStorage.getItem(key))),
    [],
  );
