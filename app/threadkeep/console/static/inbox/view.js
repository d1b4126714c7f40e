import * as api from "../lib/api.js";
import { h, reconcile, redraw } from "../lib/dom.js";
import { empty, notice } from "../lib/widgets.js";
import { approvalCard } from "./card.js";
import { auditTrail } from "./history.js";
import { MOST } from "./pending.js";

const LINGER_MS = 10_000;

export function inboxView({ place, pending, signal }) {
  const past = place === "history";
  const tab = (href, label, current) => h("a", { href, "aria-current": current && "page" }, label);
  const tabs = [tab("#/inbox", "Waiting", !past), tab("#/inbox/history", "History", past)];
  return h(
    "div",
    { class: "page narrow" },
    h(
      "header",
      { class: "row" },
      h("h1", null, "Inbox"),
      h("nav", { class: "tabs", "aria-label": "Inbox" }, tabs),
    ),
    past ? auditTrail(signal) : waiting(pending, signal),
  );
}

/**
 * Nothing may slide under a pointer that is about to click Approve. So new cards go at the end, and a closed one
 * stays while the pointer or the focus is in the list.
 */
function waiting(pending, signal) {
  const list = h("div", { class: "stack" });
  const remark = h("div");
  const cards = new Map();

  async function settle(id, card) {
    card.closedAt = Date.now();
    const records = await api.get("approvals", { status: "all", thread_id: card.threadId }).catch(() => []);
    const record = records.find((one) => one.approval_id === id) ?? { status: "closed" };
    // Still pending: newer ones have only pushed it off the page.
    if (record.status !== "pending") card.close(record);
  }

  function draw() {
    const { approvals, error } = pending;
    for (const approval of approvals?.toReversed() ?? []) {
      if (cards.has(approval.approval_id)) continue;
      const card = approvalCard(approval, { linked: true, onAnswered: pending.refresh });
      cards.set(approval.approval_id, { ...card, threadId: approval.thread_id });
    }
    const open = new Set(approvals?.map((one) => one.approval_id));
    const inUse = open.size > 0 && list.matches(":hover, :focus-within");
    for (const [id, card] of cards) {
      if (open.has(id)) card.closedAt = null;
      else if (!card.closedAt) settle(id, card);
      else if (!inUse && Date.now() - card.closedAt > LINGER_MS) cards.delete(id);
    }
    reconcile(
      list,
      [...cards].map(([key, card]) => ({ key, build: () => card.element })),
    );
    redraw(remark, [error?.message, approvals?.length, cards.size], () => {
      if (error) return notice("bad", error.message);
      if (!approvals) return h("p", { class: "muted" }, "Loading…");
      if (approvals.length === MOST)
        return notice("", `These are the newest ${MOST}. Older ones follow as these are decided.`);
      const advice = "When an agent needs an approval or an answer, it appears here by itself.";
      return cards.size ? h("div") : empty("inbox", "Nothing is waiting for you", advice);
    });
  }

  pending.addEventListener("change", draw, { signal });
  pending.refresh();
  draw();
  return [list, remark];
}
