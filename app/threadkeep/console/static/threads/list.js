// The list of threads beside Chat and Inspector.

import * as api from "../lib/api.js";
import { h, reconcile, show } from "../lib/dom.js";
import { clipped } from "../lib/format.js";
import { textOf } from "../lib/messages.js";
import { poll } from "../lib/poll.js";
import { badge, button, clock, icon, notice } from "../lib/widgets.js";

const PAGE = 30;
const MOST = 1000;
const STATUS = { busy: ["running", "busy"], interrupted: ["waiting", "warn"], error: ["failed", "bad"] };

// These outlive a view, so that the list doesn't blink or shrink at each click.
const firstWords = new Map();
let threads = null;
let limit = PAGE;

export const titleFrom = (text) => clipped(text.replace(/\s+/g, " ").trim(), 80);

export const titleOf = ({ metadata, thread_id }) =>
  String(metadata.title || firstWords.get(thread_id) || `Thread ${thread_id.slice(0, 8)}`);

export const statusBadge = (status) => status in STATUS && badge(...STATUS[status]);

/** Reading a thread's messages is costly, so it happens once for each thread that has no title. */
async function learnTitles(found) {
  const ids = found
    .filter(
      ({ metadata, status, thread_id }) =>
        !metadata.title && metadata.graph_id && status !== "busy" && !firstWords.has(thread_id),
    )
    .map(({ thread_id }) => thread_id);
  if (!ids.length) return;
  const query = {
    ids,
    limit: ids.length,
    select: ["thread_id"],
    extract: { content: "values.messages[0].content" },
  };
  for (const { thread_id, extracted } of await api.post("threads/search", query)) {
    firstWords.set(thread_id, titleFrom(textOf(extracted)));
  }
}

/** `onLoad` is called when titles may have changed. */
export function threadList(view, currentId, signal, onLoad) {
  const items = h("ul");
  const foot = h("div", { class: "foot" });
  const more = button("Show more", showMore, "quiet");

  function item(thread) {
    const { thread_id, metadata, updated_at, status } = thread;
    const facts = [metadata.graph_id && `${metadata.graph_id} · `, clock(updated_at)];
    return h(
      "li",
      null,
      h(
        "a",
        { href: `#/${view}/${thread_id}`, "aria-current": thread_id === currentId && "true" },
        h("span", { class: "title" }, titleOf(thread)),
        h("span", { class: "facts" }, h("span", null, facts), statusBadge(status)),
      ),
    );
  }

  function draw() {
    reconcile(
      items,
      threads.map((one) => ({ key: one.thread_id, version: [one, titleOf(one)], build: () => item(one) })),
    );
    show(foot, !threads.length && h("p", { class: "muted" }, "No threads yet."));
    more.hidden = threads.length < limit || limit === MOST;
  }

  async function load() {
    const select = ["thread_id", "status", "updated_at", "metadata"];
    const found = await api.post("threads/search", { limit, sort_by: "updated_at", select });
    await learnTitles(found);
    threads = found;
    draw();
    onLoad();
  }

  function showMore() {
    limit = Math.min(MOST, limit + PAGE);
    refresh();
  }

  more.hidden = true;
  if (threads) draw();
  const onError = (error) => show(foot, error.status > 0 && notice("bad", error.message));
  const refresh = poll(load, { seconds: 10, signal, onError });
  const fresh = h("a", { class: "button", href: "#/chat" }, icon("plus"), "New thread");
  return {
    element: h("nav", { class: "threads", "aria-label": "Threads" }, fresh, items, foot, more),
    refresh,
  };
}
