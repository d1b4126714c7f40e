// A thread's messages as rows for `reconcile`. A tool's result is shown with its call.

import { h } from "../lib/dom.js";
import { clipped, duration } from "../lib/format.js";
import { compact, isObject, pretty } from "../lib/json.js";
import { markdown } from "../lib/markdown.js";
import { callsOf, reasoningOf, roleOf, textOf } from "../lib/messages.js";
import { badge, code, fields, icon, outcomeBadge } from "../lib/widgets.js";

// The server's own bookkeeping, which the Inspector shows.
const NOT_SHOWN = ["messages", "context_memory"];

const row = (key, version, build) => ({ key, version, build: (old) => build(version, old) });

export function transcriptRows(live) {
  const { messages, activeRun, approvals, state } = live;
  const results = new Map(messages.filter((one) => one.tool_call_id).map((one) => [one.tool_call_id, one]));
  const called = new Set(messages.flatMap(callsOf).map(({ id }) => id));
  const asked = new Set(approvals.map(({ value }) => value?.tool_call_id));
  const waiting = (id) =>
    asked.has(id) ? ["waiting", "warn"] : activeRun ? ["running", "busy"] : ["no result"];

  const rows = messages.flatMap((message, place) => {
    const key = message.id ?? place;
    const role = roleOf(message);
    if (role === "tool") {
      return called.has(message.tool_call_id)
        ? []
        : row(key, { call: { name: message.name }, result: message }, toolCall);
    }
    const [text, reasoning] = [textOf(message), reasoningOf(message)];
    const calls = callsOf(message).map((call, index) => {
      const result = results.get(call.id);
      return row(`${key} call ${index}`, { call, result, status: !result && waiting(call.id) }, toolCall);
    });
    return [
      reasoning && row(`${key} reasoning`, reasoning, thought),
      text && row(key, { role, text, remark: remarkOn(message) }, said),
      ...calls,
    ].filter(Boolean);
  });

  const others = isObject(state.values) ? Object.entries(state.values) : [["value", state.values]];
  const shown = others.filter(
    ([name, value]) => value != null && !(messages.length && NOT_SHOWN.includes(name)),
  );
  if (shown.length)
    rows.push(row("state", { values: Object.fromEntries(shown), open: !messages.length }, otherState));
  if (activeRun && !approvals.length) {
    rows.push(
      row("working", live.note || (activeRun.status === "pending" ? "Waiting to start" : "Working"), working),
    );
  }
  return rows;
}

function remarkOn({ queued, response_metadata: metadata }) {
  const reason = metadata?.threadkeep?.stop_reason;
  if (queued) return "Queued";
  if (metadata?.finish_reason === "cancelled") return "Stopped in mid-answer";
  return reason && reason !== "answered" ? `The turn ended early: ${reason}` : "";
}

function said({ role, text, remark }) {
  const kind = ["human", "ai"].includes(role) ? role : "other";
  return h(
    "article",
    { class: `message ${kind}`, "aria-label": { human: "User", ai: "Agent", other: role }[kind] },
    kind === "other" && badge(role),
    kind === "ai" ? markdown(text) : h("p", null, text),
    remark && h("small", { class: "muted" }, remark),
  );
}

const thought = (text, old) =>
  h("details", { class: "thought", open: old?.open }, h("summary", null, "Reasoning"), h("p", null, text));

const working = (text) => h("p", { class: "working muted", role: "status" }, `${text}…`);

const otherState = ({ values, open }, old) =>
  h("details", { class: "thought", open: old?.open ?? open }, h("summary", null, "State"), fields(values));

const outcomeOf = ({ response_metadata: metadata, status }) =>
  String(metadata?.outcome ?? (status === "error" ? "failed" : "ok"));

function toolCall({ call, result, status }, old) {
  const { duration_ms, edited_args, full_content, may_have_happened } = result?.response_metadata ?? {};
  const args = edited_args ?? call.args;
  const part = (title, content) => [h("h3", { class: "label" }, title), content];
  const structured = result?.artifact?.structured_content;
  return h(
    "details",
    { class: "call", open: old?.open },
    h(
      "summary",
      null,
      icon("tools"),
      h("strong", { class: "mono" }, call.name ?? "tool"),
      h("span", { class: "preview mono muted" }, args && clipped(compact(args), 200)),
      edited_args && badge("edited"),
      may_have_happened && badge("may have happened", "warn"),
      duration_ms != null && h("span", { class: "muted time" }, duration(duration_ms)),
      result ? outcomeBadge(outcomeOf(result)) : badge(...status),
    ),
    h(
      "div",
      { class: "stack" },
      call.args && part(edited_args ? "Arguments that the model gave" : "Arguments", fields(call.args)),
      edited_args && part("Arguments that ran", fields(edited_args)),
      result && part("Result", code(textOf(result) || pretty(structured))),
      full_content && part("Whole result, of which the model saw a part", code(full_content)),
    ),
  );
}
