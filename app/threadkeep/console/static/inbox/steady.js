// Buttons that take no press just after they have appeared or moved: it may have been meant for what was there before.

import { toast, turnOff } from "../lib/widgets.js";

const SETTLE_MS = 800;

/** For each button, where it was last seen, and since when it has been there. */
const watched = new Map();
let frame = 0;
let timer;

function placeOf(button) {
  const { top, left } = button.getBoundingClientRect();
  const place = { top, left, scrolled: 0, length: 0 };
  for (let outer = button.parentElement; outer; outer = outer.parentElement) {
    place.scrolled += outer.scrollTop;
    place.length += outer.scrollHeight;
  }
  return place;
}

/** The user's own scrolling is no surprise to them. Scrolling that comes with a change of content is. */
function hasMoved(was, is) {
  const differ = (one, other) => Math.abs(one - other) > 2;
  const onlyScrolled =
    !differ(was.top + was.scrolled, is.top + is.scrolled) && !differ(was.length, is.length);
  return differ(was.left, is.left) || (differ(was.top, is.top) && !onlyScrolled);
}

function look() {
  const now = performance.now();
  for (const [button, seen] of watched) {
    if (!button.isConnected) {
      watched.delete(button);
      continue;
    }
    const place = placeOf(button);
    if (!seen.place || hasMoved(seen.place, place)) seen.since = now;
    seen.place = place;
  }
  const isSettling = ({ since }) => now - since < SETTLE_MS;
  for (const [button, seen] of watched) turnOff(button, isSettling(seen));
  clearTimeout(timer);
  if ([...watched.values()].some(isSettling)) timer = setTimeout(look, 100);
}

function lookSoon() {
  if (!watched.size) return;
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    look();
  });
}

/** Guards a button that is about to be put on the page, and returns it. Keys still work: focus moves with a button. */
export function steady(button) {
  const seen = { place: null, since: performance.now() };
  let pressedAt = null;

  function check(event) {
    const began = pressedAt ?? performance.now();
    pressedAt = null;
    if (event.detail === 0) return;
    watched.set(button, seen);
    look();
    if (began - seen.since >= SETTLE_MS) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    toast("That button had only just moved there, so nothing was decided. Check the card, and press again.");
  }

  // A press that turned into a scroll is not the start of a later one.
  button.addEventListener("pointercancel", () => (pressedAt = null));
  button.addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp));
  button.addEventListener("click", check, { capture: true });
  watched.set(button, seen);
  turnOff(button, true);
  return button;
}

const changes = { subtree: true, childList: true, characterData: true, attributes: true };
new MutationObserver(lookSoon).observe(document.body, changes);
addEventListener("scroll", lookSoon, { capture: true, passive: true });
addEventListener("resize", lookSoon);
