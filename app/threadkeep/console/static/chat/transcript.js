// A thread's messages, updated in place. A tool's result is shown with its call.

import { h, morph, patch, setText } from "../lib/dom.js";
import { clipped, duration } from "../lib/format.js";
import { compact, isObject, pretty, same } from "../lib/json.js";
import { markdown } from "../lib/markdown.js";
import { callsOf, messagesIn, reasoningOf, roleOf, textOf } from "../lib/messages.js";
import { attempt, badge, button, code, fields, icon, outcomeBadge } from "../lib/widgets.js";
import { CANCELS_A_REQUEST } from "./composer.js";

// The server's own bookkeeping, which the Inspector shows.
const NOT_SHOWN = ["messages", "context_memory"];

/** `make(facts)` returns a row's `{element, show}`, and `show(facts)` is called whenever they change. */
const row = (key, make, facts) => ({ key, make, facts });
const drawn = new WeakMap();

/** `takeBack(run, text)` cancels a message that waits. */
export const drawTranscript = (parent, live, takeBack) =>
  patch(parent, rowsOf(live, takeBack), ({ key }) => key, create, update);

function create({ key, make, facts }) {
  const { element, show } = make(facts);
  element.dataset.key = key;
  drawn.set(element, { show });
  return element;
}

function update(element, { facts }) {
  const last = drawn.get(element);
  const differs = ([name, fact]) => fact !== last.facts[name] && !same(fact, last.facts[name]);
  if (!last.facts || Object.entries(facts).some(differs)) last.show(facts);
  last.facts = facts;
}

function rowsOf(live, takeBack) {
  const { messages, activeRun, approvals, state } = live;
  const results = new Map(messages.filter((one) => one.tool_call_id).map((one) => [one.tool_call_id, one]));
  const called = new Set(messages.flatMap(callsOf).map(({ id }) => id));
  const asked = new Set(approvals.map(({ value }) => value?.tool_call_id));
  const waiting = (id) =>
    asked.has(id) ? ["waiting", "warn"] : activeRun ? ["running", "busy"] : ["no result"];

  const used = new Set();

  const rows = messages.flatMap((message, place) => {
    // Without a reducer that merges them, two messages can have one id.
    const key = used.has(message.key) ? `${message.key} ${place}` : message.key;
    used.add(key);
    const role = roleOf(message);
    if (role === "tool") {
      return called.has(message.tool_call_id)
        ? []
        : row(`${key} result`, toolCall, { call: { name: message.name }, result: message });
    }
    const [text, reasoning] = [textOf(message), reasoningOf(message)];
    const calls = callsOf(message).map((call, index) => {
      const result = results.get(call.id);
      return row(`${key} call ${index}`, toolCall, { call, result, status: !result && waiting(call.id) });
    });
    return [
      reasoning && row(`${key} reasoning`, thought, { reasoning }),
      text && row(`${key} by ${role}`, said, { role, text, remark: remarkOn(message) }),
      ...calls,
    ].filter(Boolean);
  });

  const others = isObject(state.values) ? Object.entries(state.values) : [["value", state.values]];
  const shown = others.filter(
    ([name, value]) => value != null && !(messages.length && NOT_SHOWN.includes(name)),
  );
  if (shown.length)
    rows.push(row("state", otherState, { values: Object.fromEntries(shown), open: !messages.length }));
  if (activeRun && !approvals.length) {
    const note = live.note || (activeRun.status === "pending" ? "Waiting to start" : "Working");
    rows.push(row("working", working, { note }));
  }
  for (const run of live.queuedRuns) {
    const { input } = run.kwargs;
    const text = messagesIn(input).map(textOf).join("\n") || (input == null ? "" : compact(input));
    const make = () => queued(text, () => takeBack(run, text));
    rows.push(row(`queued ${run.run_id}`, make, { mayCancel: !live.holdsMessages }));
  }
  return rows;
}

function remarkOn({ response_metadata: metadata }) {
  const reason = metadata?.threadkeep?.stop_reason;
  if (metadata?.finish_reason === "cancelled") return "Stopped in mid-answer";
  return reason && reason !== "answered" ? `The turn ended early: ${reason}` : "";
}

function plainText() {
  const element = h("p");
  return { element, show: (text) => setText(element, text) };
}

function said({ role }) {
  const kind = ["human", "ai"].includes(role) ? role : "other";
  const body = kind === "ai" ? markdown() : plainText();
  const below = h("small", { class: "muted" });
  const label = { human: "User", ai: "Agent", other: role }[kind];
  const attributes = { class: `message ${kind}`, "aria-label": label };

  function show({ text, remark }) {
    body.show(text);
    setText(below, remark);
  }

  return { element: h("article", attributes, kind === "other" && badge(role), body.element, below), show };
}

function queued(text, takeBack) {
  const message = said({ role: "human" });
  message.show({ text, remark: "Queued" });
  const warning = h("small", { class: "warning" }, CANCELS_A_REQUEST);
  const problems = h("div");
  const undo = button("Take back", () => attempt(undo, problems, takeBack));
  return {
    element: h(
      "div",
      { class: "queued" },
      message.element,
      h("div", { class: "row" }, warning, undo),
      problems,
    ),
    show: ({ mayCancel }) => (warning.hidden = !mayCancel),
  };
}

function thought() {
  const body = plainText();
  return {
    element: h("details", { class: "thought" }, h("summary", null, "Reasoning"), body.element),
    show: ({ reasoning }) => body.show(reasoning),
  };
}

/** A row whose content is built anew from its facts, and then merged into the nodes that it has. */
const morphing = (element, contentOf) => ({ element, show: (facts) => morph(element, contentOf(facts)) });

const working = () => morphing(h("p", { class: "working muted", role: "status" }), ({ note }) => `${note}…`);

const otherState = ({ open }) =>
  morphing(h("details", { class: "thought", open }), ({ values }) => [
    h("summary", null, "State"),
    fields(values),
  ]);

const toolCall = () => morphing(h("details", { class: "call" }), callContent);

const outcomeOf = ({ response_metadata: metadata, status }) =>
  String(metadata?.outcome ?? (status === "error" ? "failed" : "ok"));

function callContent({ call, result, status }) {
  const { duration_ms, edited_args, full_content, may_have_happened } = result?.response_metadata ?? {};
  const args = edited_args ?? call.args;
  const part = (title, content) => [h("h3", { class: "label" }, title), content];
  const structured = result?.artifact?.structured_content;
  return [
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
  ];
}
