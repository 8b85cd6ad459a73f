// Buttons that copy or save a setting, and its pictures and sounds.

import { button, h } from "./dom.js";

const NOUNS = { image: "picture", audio: "sound", text: "text" };

/** A page on plain HTTP, as another device sees this one, has no `navigator.clipboard`. */
export async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const focused = document.activeElement;
  const box = h("textarea", { class: "unseen", readonly: true }, text);
  document.body.append(box);
  box.select();
  const copied = document.execCommand("copy");
  box.remove();
  focused.focus({ preventScroll: true });
  if (!copied) throw new Error("refused");
}

/** Clipboards take only PNG. */
async function png(src) {
  const image = h("img", { src });
  await image.decode();
  const canvas = h("canvas", { width: image.naturalWidth, height: image.naturalHeight });
  canvas.getContext("2d").drawImage(image, 0, 0);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

const copyPicture = async (src) =>
  navigator.clipboard.write([new ClipboardItem({ "image/png": png(src) })]);

const textUrl = (text) => `data:text/plain;charset=utf-8,${encodeURIComponent(text)}`;

/** The files are called `stem`. */
export function takeaway({ settings, media }, stem) {
  const outcome = h("span", { class: "hint", role: "status" });
  const copy = (noun, action) =>
    button(`Copy ${noun}`, () =>
      action().then(
        () => (outcome.textContent = `Copied the ${noun}.`),
        () => (outcome.textContent = "This browser would not copy it. Save it instead."),
      ),
    );
  const save = (noun, format, href) =>
    button(`Save ${noun}`, () => h("a", { href, download: `${stem}.${format}` }).click());
  const buttons = ({ type, format, content }) => [
    type === "text" && copy("text", () => copyText(content)),
    type === "image" && navigator.clipboard && copy("picture", () => copyPicture(content)),
    save(NOUNS[type], format, type === "text" ? textUrl(content) : content),
  ];
  return h(
    "div",
    { class: "takeaway" },
    copy("settings", () => copyText(settings)),
    save("settings", "json", textUrl(settings)),
    media.map(buttons),
    outcome,
  );
}
