// The audit trail: what was asked, and who decided what, when.

import * as api from "../lib/api.js";
import { h, reconcile, show } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { pretty } from "../lib/json.js";
import { poll } from "../lib/poll.js";
import { button, code, empty, fields, labelled, notice, outcomeBadge } from "../lib/widgets.js";
import { origin, verdictBadge } from "./card.js";
import { questionOf } from "./question.js";

const PAGE = 50;
const STATUSES = ["all", "decided", "expired", "superseded", "withdrawn"];

/** What came of the call that was decided. */
function resultPart({ outcome, args, content }, asked) {
  const label = (text) => h("h3", { class: "label" }, text);
  return [
    args && pretty(args) !== pretty(asked) && [label("Arguments that ran"), fields(args)],
    label("Result"),
    h("div", { class: "row" }, outcomeBadge(outcome)),
    content && code(content),
  ];
}

function entry(record, old) {
  const { title, body } = questionOf(record);
  const { decided_by, decided_at, created_at, decision, status, result } = record;
  const when = [decided_by, moment(decided_at ?? created_at)].filter(Boolean).join(" · ");
  return h(
    "details",
    { class: "call", open: old?.open },
    h(
      "summary",
      null,
      h("span", { class: "preview" }, title),
      h("small", { class: "muted" }, when),
      verdictBadge(record),
      result?.args && result.outcome !== "ok" && outcomeBadge(result.outcome),
    ),
    h(
      "div",
      { class: "stack" },
      h("small", { class: "muted" }, origin(record, !record.kept_until)),
      body,
      (status === "decided" || decision !== null) && [
        h("h3", { class: "label" }, "Decision"),
        code(pretty(decision)),
      ],
      result && resultPart(result, record.value?.args),
    ),
  );
}

export function auditTrail(signal) {
  const list = h("div", { class: "stack tight" });
  const remark = h("div");
  const status = h(
    "select",
    { onchange: () => turn(-offset) },
    STATUSES.map((one) => h("option", null, one)),
  );
  const newer = button("Newer", () => turn(-PAGE));
  const older = button("Older", () => turn(PAGE));
  let offset = 0;

  function turn(by) {
    offset = Math.max(0, offset + by);
    refresh();
  }

  async function load() {
    const records = await api.get("approvals", { status: status.value, limit: PAGE, offset });
    reconcile(
      list,
      records.map((one) => ({
        key: one.approval_id,
        version: [one.status, one.result, one.kept_until],
        build: (old) => entry(one, old),
      })),
    );
    show(
      remark,
      !records.length &&
        empty("inbox", "No records here", "Each question is kept with who decided it, and when."),
    );
    newer.hidden = offset === 0;
    older.hidden = records.length < PAGE;
  }

  newer.hidden = older.hidden = true;
  const refresh = poll(load, {
    seconds: 5,
    signal,
    onError: (error) => show(remark, notice("bad", error.message)),
  });
  return [
    h("div", { class: "row" }, labelled("Status", status)),
    list,
    remark,
    h("div", { class: "actions" }, newer, older),
  ];
}
