// The box in which a message is written.

import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, parseTyped } from "../lib/json.js";
import { attempt, button } from "../lib/widgets.js";
import { unconfirmed } from "./unconfirmed.js";

const MESSAGES = { placeholder: "Write a message", isJson: () => false };
const UNKNOWN = {
  placeholder: "Write a message, or the graph's input as JSON",
  isJson: (text) => /^\s*\{/.test(text),
};

/** What the graph takes as input. */
async function kindOf(assistantId) {
  const schemas = await api.get(`assistants/${encodeURIComponent(assistantId)}/schemas`).catch(() => null);
  const properties = schemas?.input_schema?.properties;
  if (!properties) return UNKNOWN;
  if ("messages" in properties) return MESSAGES;
  const example = compact(Object.fromEntries(Object.keys(properties).map((name) => [name, "…"])));
  return { placeholder: `This graph takes JSON: ${example}`, isJson: () => true };
}

function hintFor({ running, asking, holding }) {
  if (holding) return "A new message waits for the decision.";
  if (asking) return "A new message drops the open question.";
  return running ? "A new message waits its turn." : "";
}

export function composer({ draftKey, send, stop }) {
  const last = unconfirmed(draftKey);
  const draft = `threadkeep.draft ${draftKey}`;
  const attributes = {
    rows: 1,
    "aria-label": "Message",
    placeholder: MESSAGES.placeholder,
    "data-first": true,
  };
  const text = h("textarea", { ...attributes, onkeydown, oninput: keepDraft }, sessionStorage.getItem(draft));
  const stepping = h("input", { type: "checkbox" });
  const hint = h("span", { class: "hint muted" });
  const problems = h("div");
  const stopButton = button("Stop", () => attempt(stopButton, problems, stop).then(() => text.focus()));
  const form = h(
    "form",
    { class: "composer", onsubmit },
    text,
    h(
      "div",
      { class: "row" },
      h(
        "label",
        { class: "check muted", title: "Pause before each step, in the Inspector" },
        stepping,
        "Step through",
      ),
      hint,
      stopButton,
      h("button", { class: "primary" }, "Send"),
    ),
  );
  let agent;
  let kind = MESSAGES;

  function keepDraft() {
    if (text.value) sessionStorage.setItem(draft, text.value);
    else sessionStorage.removeItem(draft);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
  }

  function onsubmit(event) {
    event.preventDefault();
    const typed = text.value;
    if (!typed.trim()) return;
    attempt(form, problems, async () => {
      const sent = last.identify({ typed, agent, stepping: stepping.checked });
      // With an id of its own, the message can be shown before it is stored, and only once after.
      const message = { role: "user", content: typed, id: sent.id };
      const input = (await kind).isJson(typed) ? parseTyped(typed) : { messages: [message] };
      await send({ assistant_id: sent.agent, input }, sent);
      last.forget();
      if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
      keepDraft();
    });
  }

  async function useAgent(assistantId) {
    if (agent === assistantId) return;
    agent = assistantId;
    kind = kindOf(assistantId);
    const { placeholder } = await kind;
    if (agent === assistantId) text.placeholder = placeholder;
  }

  function showState(state) {
    stopButton.hidden = !state.running && !state.queued;
    stopButton.textContent = state.running ? "Stop" : "Take back";
    hint.textContent = hintFor(state);
  }

  showState({});
  return { element: h("div", { class: "dock" }, problems, form), useAgent, showState, startAfresh: last.forget };
}
