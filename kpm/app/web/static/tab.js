// The tab's memory, which outlives a reload, and its name, which no other tab shares.

const ROLL_CALL = 500; // ms. An open tab of the same browser answers well within it.

const newName = () =>
  [...crypto.getRandomValues(new Uint32Array(3))]
    .map((n) => n.toString(16).padStart(8, "0"))
    .join("");

/**
 * `voter` names the tab to the server, and `name` the person. `query` is on screen, its options in
 * this `order`, and those `ranked` so far are listed best first.
 * Only the host has a `key`.
 * `answered` lists those that can be undone. `outbox` is an answer or an undo that the server has
 * not acknowledged: it is safe to send it again. `draft` is what was last typed in the form, with
 * its query. `stored` says that the study has a file, and `open` that a page is using this memory.
 */
export const tab = {
  voter: newName(),
  name: null,
  key: null,
  study: null,
  query: null,
  order: null,
  ranked: [],
  answered: [],
  outbox: null,
  draft: null,
  unlimited: false,
  stored: false,
  open: false,
  ...JSON.parse(sessionStorage.getItem("kpm")),
};

export function remember(changes) {
  Object.assign(tab, changes);
  try {
    sessionStorage.setItem("kpm", JSON.stringify(tab));
  } catch {
    // A huge pasted reading can exceed the quota. It is still sent.
  }
}

// The key leaves the address bar, so that a link that is copied from there is a guest's.
const key = new URLSearchParams(location.search).get("host");
if (key) {
  remember({ key });
  history.replaceState(null, "", location.pathname + location.hash);
}

const others = new BroadcastChannel("kpm");
others.addEventListener("message", ({ data }) => {
  if (data.who === tab.voter) others.postMessage({ here: tab.voter });
});

/** Whether another tab of this browser goes by this name. */
export const isOpen = (voter) =>
  new Promise((resolve) => {
    const hear = ({ data }) => data.here === voter && resolve(true);
    others.addEventListener("message", hear);
    others.postMessage({ who: voter });
    setTimeout(() => resolve(others.removeEventListener("message", hear) ?? false), ROLL_CALL);
  });

/**
 * Memory that is still `open` was copied from another tab, or left by one that the browser threw
 * away. Either way this tab takes a new name. It carries on the other's work only if that is gone,
 * and then returns the old name.
 */
export async function identify() {
  const { open, voter } = tab;
  remember({ open: true, voter: open ? newName() : voter });
  if (!open) return null;
  if (!(await isOpen(voter))) return voter;
  remember({ query: null, answered: [], outbox: null, draft: null });
  return null;
}

addEventListener("pagehide", () => remember({ open: false }));
addEventListener("pageshow", ({ persisted }) => persisted && remember({ open: true }));
