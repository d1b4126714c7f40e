// The list of threads beside Chat and Inspector.

import * as api from "../lib/api.js";
import { h, morph, patch, setText, show } from "../lib/dom.js";
import { clipped, number } from "../lib/format.js";
import { textOf } from "../lib/messages.js";
import { poll } from "../lib/poll.js";
import { badge, clock, icon, notice, pager, select, turnOff } from "../lib/widgets.js";

const PAGE = 50;
const TYPING_MS = 250;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
const STATUS = { busy: ["running", "busy"], interrupted: ["waiting", "warn"], error: ["failed", "bad"] };
const STATUSES = [
  ["", "Any status"],
  ...Object.entries(STATUS).map(([name, [word]]) => [name, word]),
  ["idle", "at rest"],
];

// These outlive a view, so that the list doesn't blink or lose its place at each click.
const firstWords = new Map();
const kept = { wanted: {}, offset: 0, page: null, scrollTop: 0, graphs: new Set() };

export const titleFrom = (text) => clipped(text.replace(/\s+/g, " ").trim(), 80);

export const titleOf = ({ metadata, thread_id }) =>
  String(metadata.title || firstWords.get(thread_id) || `Thread ${thread_id.slice(0, 8)}`);

export const statusBadge = (status) => status in STATUS && badge(...STATUS[status]);

/** Reading a thread's messages is costly, so it happens once for each thread that has no title. */
async function learnTitles(found, currentId) {
  const ids = found
    .filter(
      ({ metadata, status, thread_id }) =>
        !metadata.title && metadata.graph_id && status !== "busy" && !firstWords.has(thread_id),
    )
    .map(({ thread_id }) => thread_id);
  // The open thread's heading needs one too, whichever page of the list it is on.
  const isListed = found.some(({ thread_id }) => thread_id === currentId);
  if (UUID.test(currentId) && !isListed && !firstWords.get(currentId)) ids.push(currentId);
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
  const items = h("ul", { onscroll: () => items.clientHeight && (kept.scrollTop = items.scrollTop) });
  const foot = h("div", { class: "foot" });
  const range = h("small", { class: "muted total" });
  const newer = pager("previous", "Newer threads", () => turnTo(Math.max(0, kept.offset - PAGE)));
  const older = pager("next", "Older threads", () => turnTo(kept.offset + PAGE));
  const graphs = h("datalist", { id: "thread-graphs" });
  const form = h(
    "form",
    { class: "thread-filters", role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("input", {
      name: "q",
      type: "search",
      "aria-label": "Search threads",
      placeholder: "Search",
      maxlength: 500,
    }),
    h(
      "details",
      { open: Boolean(kept.wanted.status || kept.wanted.graph_id) },
      h("summary", null, "Filters"),
      select(STATUSES, { name: "status", "aria-label": "Filter by status" }),
      h("input", {
        name: "graph_id",
        list: graphs.id,
        "aria-label": "Filter by graph",
        placeholder: "Any agent",
      }),
    ),
    graphs,
  );
  let typing;

  function oninput() {
    clearTimeout(typing);
    kept.wanted = Object.fromEntries(new FormData(form));
    kept.offset = 0;
    typing = setTimeout(() => turnTo(0), TYPING_MS);
  }

  async function turnTo(offset) {
    kept.offset = offset;
    await refresh();
    items.scrollTop = 0;
  }

  function create({ thread_id }) {
    return h(
      "li",
      null,
      h("a", { href: `#/${view}/${thread_id}`, "aria-current": thread_id === currentId && "true" }),
    );
  }

  function update(item, thread) {
    const { metadata, updated_at, status } = thread;
    const facts = [metadata.graph_id && `${metadata.graph_id} · `, clock(updated_at)];
    morph(
      item.firstChild,
      h("span", { class: "title" }, titleOf(thread)),
      h("span", { class: "facts" }, h("span", null, facts), statusBadge(status)),
    );
  }

  function draw() {
    const { threads, from, hasOlder } = kept.page;
    patch(items, threads, (one) => one.thread_id, create, update);
    const none = from || Object.values(kept.wanted).some(Boolean) ? "No threads match." : "No threads yet.";
    show(foot, !threads.length && h("p", { class: "muted" }, none));
    for (const { metadata } of threads) if (metadata.graph_id) kept.graphs.add(metadata.graph_id);
    morph(
      graphs,
      [...kept.graphs].map((value) => h("option", { value })),
    );
    setText(range, threads.length ? `${number(from + 1)}–${number(from + threads.length)}` : "");
    range.parentElement.hidden = !from && !hasOlder;
    turnOff(newer, from === 0);
    turnOff(older, !hasOlder);
  }

  async function load() {
    const { offset, wanted } = kept;
    const graph_id = wanted.graph_id?.trim();
    const found = await api.post("threads/search", {
      q: wanted.q?.trim() || undefined,
      status: wanted.status || undefined,
      metadata: graph_id ? { graph_id } : {},
      offset,
      limit: PAGE + 1,
      sort_by: "updated_at",
      select: ["thread_id", "status", "updated_at", "metadata"],
    });
    await learnTitles(found, currentId);
    if (signal.aborted) return;
    kept.page = { threads: found.slice(0, PAGE), from: offset, hasOlder: found.length > PAGE };
    draw();
    onLoad();
  }

  const fresh = h("a", { class: "button", href: "#/chat" }, icon("plus"), "New thread");
  const pages = h("div", { class: "pager", hidden: true }, range, newer, older);
  const element = h("nav", { class: "threads", "aria-label": "Threads" }, fresh, form, foot, items, pages);
  for (const [name, value] of Object.entries(kept.wanted)) form.elements[name].value = value;
  if (kept.page) draw();
  // It can scroll only once it has a size, which on a phone is when it is opened.
  const sized = new ResizeObserver(() => items.clientHeight && (items.scrollTop = kept.scrollTop));
  sized.observe(items);
  signal.addEventListener("abort", () => sized.disconnect());
  const onError = (error) => show(foot, error.status > 0 && notice("bad", error.message));
  const refresh = poll(load, { seconds: 10, signal, onError });
  return { element, refresh };
}
