// Telling a second answer from a slip of the finger. Questions come faster than a double press.

const DOUBLE_PRESS = 400; // ms between the two presses or clicks of a slip, at most
const GLANCE = 250; // ms. Nobody reacts sooner to something new on the screen.

let pressed = -Infinity;
let appeared = -Infinity;

export const shown = () => (appeared = performance.now());

/** Whether an answer given now, by any means, can be meant for what is on screen. */
export function meant() {
  const now = performance.now();
  if (now - pressed < DOUBLE_PRESS || now - appeared < GLANCE) return false;
  pressed = now;
  return true;
}
