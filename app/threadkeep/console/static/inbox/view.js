// The inbox's two lists, Waiting and History, with their search and their pages.

import * as api from "../lib/api.js";
import { h, morph, patch, setText } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { button, empty, notice, pager, toast, turnOff } from "../lib/widgets.js";
import { approvalCard } from "./card.js";
import { filterForm, inAddress, keepInAddress } from "./filters.js";
import { historyEntry } from "./history.js";
import { Listing } from "./listing.js";

/** The list that was left last, and the entry that was opened from it. */
export const lastSeen = { address: "#/inbox", id: null };

export function inboxView({ place, agents, pending, signal }) {
  const past = place === "history";
  const filters = filterForm({ past, agents, signal, onChange: () => turnTo(null) });
  const list = h("div", { class: past ? "stack tight" : "stack" });
  const remark = h("div");
  const total = h("span", { class: "muted total", role: "status" });
  const tidy = button("Refresh", () => turnTo(listing.cursor), "tidy");
  const previous = pager("previous", "Previous page", () =>
    listing.previousCursor().then(turnTo, (error) => toast(error.message)),
  );
  const next = pager("next", "Next page", () => turnTo(listing.nextCursor));
  const parts = new WeakMap();
  let listing = listingAt(/^\d+$/.exec(inAddress().after)?.[0]);
  let returnTo = lastSeen.address === location.hash && lastSeen.id;
  let drawn = null;

  function listingAt(cursor) {
    return new Listing(filters.query(), cursor, past ? null : "lead_up");
  }

  function turnTo(cursor) {
    if (signal.aborted) return;
    listing = listingAt(cursor);
    keepInAddress({ ...filters.values(), after: cursor });
    lastSeen.address = location.hash;
    turnOff(next, true);
    turnOff(previous, true);
    refresh();
  }

  function create(entry) {
    const onAnswered = () => Promise.all([refresh(), pending.refresh()]);
    const part = past ? historyEntry(entry) : approvalCard(entry, { listed: true, onAnswered });
    parts.set(part.element, part);
    part.element.addEventListener("click", () => (lastSeen.id = entry.approval_id));
    return part.element;
  }

  function update(node, entry) {
    parts.get(node).update(entry);
    if (entry.approval_id === returnTo) queueMicrotask(() => node.scrollIntoView({ block: "center" }));
  }

  function nothingHere() {
    const { order, ...chosen } = filters.values();
    if (listing.total)
      return empty("inbox", "Nothing is left on this page", "There are more on the previous pages.");
    if (Object.values(chosen).some(Boolean))
      return empty("inbox", "Nothing matches", "Try other words, or fewer filters.");
    return past
      ? empty("inbox", "No records here", "Each question is kept with who decided it, and when.")
      : empty(
          "inbox",
          "Nothing is waiting for you",
          "When an agent needs an approval or an answer, it appears here by itself.",
        );
  }

  async function load() {
    const loading = listing;
    await loading.load();
    if (loading !== listing) return;
    const { entries, arrived } = listing;
    patch(list, entries, (one) => one.approval_id, create, update);
    if (drawn && drawn !== listing) page.parentElement?.scrollTo(0, 0);
    drawn = listing;
    returnTo = null;
    const closed = past ? 0 : entries.filter((one) => one.status !== "pending").length;
    setText(total, past ? count(listing.total, "record") : `${number(listing.total)} waiting`);
    total.classList.remove("bad");
    setText(tidy, arrived ? `Show ${number(arrived)} new` : closed ? `Clear ${closed} closed` : "Refresh");
    turnOff(previous, !listing.cursor);
    turnOff(next, !listing.hasNext);
    morph(remark, !entries.length && nothingHere());
  }

  function onError(error) {
    setText(total, "Not up to date");
    total.classList.add("bad");
    morph(remark, notice("bad", `The list can't be loaded. ${error.message}`));
  }

  const exporter = (label, format) =>
    button(label, () =>
      api
        .download("approvals/export", { ...filters.query(), format }, `approvals.${format}`)
        .catch((error) => toast(`The export failed. ${error.message}`)),
    );
  const tab = (href, label, current) => h("a", { href, "aria-current": current && "page" }, label);
  const tabs = [tab("#/inbox", "Waiting", !past), tab("#/inbox/history", "History", past)];
  const page = h(
    "div",
    { class: "page narrow inbox" },
    h(
      "header",
      { class: "row" },
      h("h1", null, "Inbox"),
      h("nav", { class: "tabs", "aria-label": "Inbox" }, tabs),
    ),
    filters.element,
    past &&
      h(
        "div",
        { class: "actions" },
        exporter("Export as CSV", "csv"),
        exporter("Export as JSON lines", "jsonl"),
      ),
    // Above the list, since below it each new card would push these away.
    h("div", { class: "pager" }, total, tidy, previous, next),
    list,
    remark,
  );
  lastSeen.address = location.hash;
  const refresh = poll(load, { seconds: past ? 5 : 3, signal, onError });
  return page;
}
