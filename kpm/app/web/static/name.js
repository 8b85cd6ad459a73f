// The name under which this tab votes. The browser remembers it for the next tab.

import { $ } from "./draw/dom.js";
import { remember, tab } from "./tab.js";

const KEY = "kpm-name";

function label() {
  $("who").textContent = tab.name ?? "Add your name";
  $("who").setAttribute("aria-label", tab.name ? `${tab.name}: change your name` : "Add your name");
}

/** Resolves when the person has given a name, or closed the dialog. */
function askName() {
  $("naming").querySelector("input").value = tab.name ?? "";
  $("naming").showModal();
  return new Promise((resolve) => $("naming").addEventListener("close", resolve, { once: true }));
}

/** A guest is asked for a name before the first question. The host may give one. */
export async function introduce({ named, host }) {
  $("who").hidden = !named;
  if (!named) return;
  try {
    remember({ name: tab.name ?? localStorage.getItem(KEY) });
  } catch {
    // Some browsers forbid this storage.
  }
  label();
  while (!host && !tab.name) await askName();
}

$("who").addEventListener("click", askName);

$("naming").addEventListener("submit", ({ target }) => {
  const name = target.querySelector("input").value.trim();
  // Another person may have taken over, who must not undo or send the last one's votes.
  if (name.toLowerCase() !== tab.name?.toLowerCase()) remember({ answered: [], ranked: [] });
  remember({ name });
  label();
  try {
    localStorage.setItem(KEY, name);
  } catch {
    // The tab still has it.
  }
});
