// What Chat and Inspector share: the list, and a thread's heading.

import * as api from "../lib/api.js";
import { h, redraw, show } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { ask, empty, iconButton, notice } from "../lib/widgets.js";
import { statusBadge, threadList, titleOf } from "./list.js";

/** `live` is null when no thread is open. `draw` is called at each change, once the thread has loaded. */
export function workspace({ view, live, title, signal, content, draw }) {
  const heading = h("h1", null, live ? "Loading…" : title);
  const facts = h("div", { class: "facts" });
  const problems = h("div", { class: "problems" });
  const retitle = () => live?.thread && show(heading, titleOf(live.thread));
  const list = threadList(view, live?.id, signal, retitle);
  const toggle = iconButton("menu", "Threads", () => open(toggle.ariaExpanded !== "true"));
  const bar = h(
    "header",
    { class: "bar" },
    toggle,
    heading,
    facts,
    live && iconButton("trash", "Delete thread", remove),
  );
  const pane = h("section", { class: "pane" }, problems, content);
  const element = h("div", { class: "workspace" }, bar, list.element, pane);
  let status;

  function open(wanted) {
    toggle.ariaExpanded = String(wanted);
    element.classList.toggle("listing", wanted);
  }

  function remove() {
    const warning = h(
      "p",
      null,
      "Its messages and history go with it, and so do its approval records unless the project keeps them. " +
        "This can't be undone.",
    );
    const action = () => api.remove(`threads/${live.id}`).then(() => (location.hash = `#/${view}`));
    ask("Delete this thread?", warning, [["Delete", "danger", action]]);
  }

  function update() {
    const { error, thread } = live;
    const gone = error?.status === 404 || (error?.status === 422 && !thread);
    content.hidden = gone || !thread;
    redraw(problems, [error?.message, gone], () => {
      if (gone) return empty("warning", "This thread can't be opened", error.message);
      return error && error.status !== 0 ? notice("bad", error.message) : h("div");
    });
    if (content.hidden) return show(heading, "Thread");
    redraw(facts, [thread, titleOf(thread)], () => {
      const tokens = thread.usage?.total_tokens;
      const words = [thread.metadata.graph_id, tokens && count(tokens, "token")].filter(Boolean).join(" · ");
      retitle();
      return h("div", { class: "row" }, h("span", { class: "muted" }, words), statusBadge(thread.status));
    });
    if (status && status !== thread.status) list.refresh();
    status = thread.status;
    draw();
  }

  open(false);
  list.element.addEventListener("click", (event) => event.target.closest("a") && open(false));
  live?.addEventListener("change", update);
  return element;
}
