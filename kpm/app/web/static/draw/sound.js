// A player that leaves the keyboard to the page.

import { button, h, key } from "./dom.js";

/** Its button, or the key `letter`, plays the sound from the start or stops it. */
export function player(src, name, letter) {
  const audio = h("audio", { src, controls: true, tabindex: -1, "aria-label": name });
  const word = h("span", {}, "Play");
  const toggle = () => {
    if (!audio.paused) return audio.pause();
    audio.currentTime = 0;
    audio.play().catch(() => {}); // it was stopped before it began
  };
  const shortcut = letter ? { "aria-keyshortcuts": letter } : {};
  const play = button([word, letter && key(letter)], toggle, shortcut);
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    word.textContent = "Stop";
  });
  audio.addEventListener("pause", () => (word.textContent = "Play"));
  // The browser's own controls swallow every key while they have the focus.
  audio.addEventListener("focus", () => setTimeout(() => play.focus({ preventScroll: true })));
  return h("div", { class: "sound" }, play, audio);
}
