// Follows a conversation's end as it grows, until the reader takes over, and remembers where they were.

import { h } from "../lib/dom.js";
import { button } from "../lib/widgets.js";

const NEAR_PIXELS = 2;

/** `rows` is the parent of the nodes that have a `data-key`. `name` is the conversation's. */
export function readingArea(content, rows, name, signal) {
  const storeAt = `threadkeep.place ${name}`;
  const attributes = { class: "scroller", role: "region", "aria-label": "Conversation", tabindex: 0 };
  const scroller = h("div", attributes, content);
  const latest = button("Jump to the end", () => (follow(), scroller.focus()), "latest");
  /** `{key, offset}` of the topmost row. Null while the end is followed. */
  let place = JSON.parse(sessionStorage.getItem(storeAt));
  /** Rows change their height while they load, so the place is held until the reader moves. */
  let returning = Boolean(place);
  let pressed = false;
  let top = 0;

  const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_PIXELS;
  const offsetOf = (row) => row.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  const isSelecting = () => !getSelection().isCollapsed && content.contains(getSelection().anchorNode);

  function setPlace(wanted) {
    place = wanted;
    returning = false;
    if (place) sessionStorage.setItem(storeAt, JSON.stringify(place));
    else sessionStorage.removeItem(storeAt);
    showState();
  }

  function showState() {
    latest.hidden = !place || isAtEnd();
    // The browser's own anchoring would look like the reader's scrolling.
    scroller.classList.toggle("steered", !place || returning);
  }

  function stay() {
    const row = [...rows.children].findLast((one) => offsetOf(one) <= 0) ?? rows.firstChild;
    if (row) setPlace({ key: row.dataset.key, offset: offsetOf(row) });
  }

  function follow() {
    setPlace(null);
    scrollTo(scroller.scrollHeight);
  }

  function scrollTo(wanted) {
    scroller.scrollTop = wanted;
    top = scroller.scrollTop;
  }

  function noticeScroll() {
    const moved = scroller.scrollTop - top;
    top = scroller.scrollTop;
    // Upwards and yet at the end, it was the content that shrank.
    if (moved > 0 && isAtEnd()) setPlace(null);
    else if (moved && !isAtEnd() && (moved < 0 || place)) stay();
  }

  function resized() {
    // On a phone, the list of threads hides the conversation.
    if (!scroller.clientHeight) return (returning = Boolean(place));
    noticeScroll();
    if (returning && rows.firstChild) {
      const row = [...rows.children].find((one) => one.dataset.key === place.key);
      if (row) scrollTo(scroller.scrollTop + offsetOf(row) - place.offset);
      else follow();
    } else if (!place && isSelecting() && !isAtEnd()) stay();
    else if (!place && !pressed) scrollTo(scroller.scrollHeight);
    showState();
  }

  function released() {
    if (!pressed) return;
    pressed = false;
    // After the click, which must land on what was pressed.
    requestAnimationFrame(resized);
  }

  const on = (target, type, listener) => target.addEventListener(type, listener, { signal, passive: true });
  on(scroller, "scroll", noticeScroll);
  // A smooth scroll starts too slowly to be noticed before the next word undoes it.
  on(scroller, "wheel", ({ deltaY }) => deltaY < 0 && scroller.scrollTop && stay());
  on(
    scroller,
    "keydown",
    ({ key }) => ["ArrowUp", "PageUp", "Home"].includes(key) && scroller.scrollTop && stay(),
  );
  on(scroller, "pointerdown", () => (pressed = true));
  // A touch that becomes a scroll cancels its pointer, though the finger is still down.
  for (const type of ["pointerup", "touchend", "touchcancel", "contextmenu", "dragend", "blur"])
    on(window, type, released);
  // What was opened is to be read, and mustn't be pushed out of sight.
  on(scroller, "click", ({ target }) => target.closest("summary") && scroller.scrollTop && stay());
  const observer = new ResizeObserver(resized);
  observer.observe(content);
  observer.observe(scroller);
  on(signal, "abort", () => observer.disconnect());
  showState();
  return { element: h("div", { class: "reading" }, scroller, latest), scroller, follow };
}
