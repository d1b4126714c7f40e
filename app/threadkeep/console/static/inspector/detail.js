// One step: what it changed, what the model was sent, and the state that it left.

import * as api from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { compact, parseTyped, pretty } from "../lib/json.js";
import { callsOf, isMessage, messagesIn, roleOf, textOf } from "../lib/messages.js";
import { ask, badge, button, code, jsonEditor, labelled, notice } from "../lib/widgets.js";
import { titleFrom, titleOf } from "../threads/list.js";
import { startRun } from "../threads/live.js";
import { changes } from "./diff.js";
import { noteOf, requestFor } from "./sent.js";

const NO_PROMPT = "None is on record. With auth on, an agent records it only with show_prompt: true.";

// Kept from step to step, so that one can walk the timeline and compare.
let lastTab = "Changes";

export function stepDetail(step, live) {
  const replies = step.added.filter(noteOf);
  const tabs = new Map([
    ["Changes", () => changeList(step)],
    ...(replies.length ? [["Sent to the model", () => replies.map((reply) => request(reply, step))]] : []),
    ["State", () => code(pretty(step.state.values))],
  ]);
  const body = h("div", { class: "stack" });
  const buttons = [...tabs.keys()].map((name) => button(name, () => open((lastTab = name))));

  function open(name) {
    for (const one of buttons) one.ariaPressed = String(one.textContent === name);
    show(body, tabs.get(name)());
  }

  open(tabs.has(lastTab) ? lastTab : "Changes");
  return h(
    "section",
    { class: "card stack detail", "aria-label": "Chosen step" },
    h(
      "header",
      { class: "row" },
      h(
        "h2",
        { title: `${moment(step.state.created_at)}, checkpoint ${step.id}` },
        `Step ${step.number}: ${step.title}`,
      ),
      h("div", { class: "tabs" }, buttons),
      button("Fork from here", () => offerFork(step, live)),
    ),
    body,
  );
}

function asText(message) {
  const calls = callsOf(message).map(({ name, args }) => `${name}(${compact(args)})`);
  return [textOf(message), ...calls].filter(Boolean).join("\n");
}

const turn = (role, text) => h("div", { class: "turn" }, badge(role), h("p", null, text));

function changeList({ before, state }) {
  const side = (kind, value) =>
    value !== undefined &&
    h(
      "div",
      { class: `side ${kind}` },
      isMessage(value) ? turn(roleOf(value), asText(value)) : h("p", { class: "mono" }, pretty(value)),
    );
  const found = changes(before, state.values).map((change) => {
    const verb = change.before === undefined ? "added" : change.after === undefined ? "removed" : "changed";
    const heading = h(
      "h3",
      null,
      h("span", { class: "mono" }, change.path || "state"),
      " ",
      h("span", { class: "muted" }, verb),
    );
    return h("div", { class: "change" }, heading, side("before", change.before), side("after", change.after));
  });
  return found.length ? found : h("p", { class: "muted" }, "This step changed nothing.");
}

function request(reply, step) {
  const { system, summary, added, tools, messages, leftOut, cutTo, tokens } = requestFor(
    reply,
    messagesIn(step.state.values),
  );
  const usage = reply.usage_metadata;
  const size = usage
    ? `${count(usage.input_tokens, "token")} in and ${number(usage.output_tokens)} out, as the provider counted.`
    : `About ${count(tokens ?? 0, "token")}, as estimated.`;
  return [
    h("p", { class: "muted" }, size, leftOut > 0 && ` Left out: ${count(leftOut, "older message")}.`),
    cutTo && notice("warn", `Long messages were cut to about ${count(cutTo, "token")}. They are whole here.`),
    turn("system", system ?? h("span", { class: "muted" }, NO_PROMPT)),
    summary && turn("summary", summary),
    messages.map((message) => turn(roleOf(message), asText(message))),
    added && turn("note", added),
    turn("may call", tools.join(", ") || "No tools"),
  ];
}

function offerFork(step, live) {
  const edit = jsonEditor("");
  Object.assign(edit, { rows: 3, placeholder: '{"name": "new value"}' });

  // In a copy, so that the thread itself and its open questions stay as they are.
  async function fork(stepping) {
    const values = edit.value.trim() ? parseTyped(edit.value) : undefined;
    const { thread_id } = await api.post(`threads/${live.id}/copy`);
    const path = `threads/${thread_id}`;
    try {
      await api.patch(path, { metadata: { title: titleFrom(`Fork of ${titleOf(live.thread)}`) } });
      const at = { checkpoint_id: step.id };
      const { checkpoint_id } =
        values === undefined ? at : await api.post(`${path}/state`, { ...at, values });
      await startRun(thread_id, { assistant_id: live.assistantId, checkpoint_id }, stepping);
    } catch (error) {
      await api.remove(path);
      throw error;
    }
    location.hash = `#/inspector/${thread_id}`;
  }

  const content = [
    h("p", null, "A copy of this thread goes on from the state that this step left."),
    notice("warn", "Tools that the copy calls run for real, even if they ran here already."),
    labelled("Update to the state, as JSON (optional)", edit),
  ];
  ask(`Fork after step ${step.number}`, content, [
    ["Run one step", "", () => fork(true)],
    ["Run to the end", "primary", () => fork(false)],
  ]);
}
