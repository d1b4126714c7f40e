// The box in which a message is written.

import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, parseTyped } from "../lib/json.js";
import { attempt, button } from "../lib/widgets.js";

// randomUUID exists only on https and localhost.
const newId = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16)).join("-");

/** The input's fields if the graph takes no messages, else null. */
async function fieldsOf(assistantId) {
  // Without a schema, messages are the best guess, and the run will say if it was wrong.
  const schemas = await api.get(`assistants/${encodeURIComponent(assistantId)}/schemas`).catch(() => null);
  const properties = schemas?.input_schema?.properties;
  return properties && !("messages" in properties) ? Object.keys(properties) : null;
}

export function composer({ draftKey, send, stop }) {
  const draft = `threadkeep.draft ${draftKey}`;
  const attributes = { rows: 1, "aria-label": "Message", placeholder: "Write a message", "data-first": true };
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
      h("label", { class: "check muted", title: "Pause before each step, in the Inspector" }, stepping, "Step through"),
      hint,
      stopButton,
      h("button", { class: "primary" }, "Send"),
    ),
  );
  let agent;
  let fields = null;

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
      // With an id of its own, the message can be shown before it is stored, and only once after.
      const input = (await fields) ? parseTyped(typed) : { messages: [{ role: "user", content: typed, id: newId() }] };
      await send(input, typed, stepping.checked);
      if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
      keepDraft();
    });
  }

  async function useAgent(assistantId) {
    if (agent === assistantId) return;
    agent = assistantId;
    const names = await (fields = fieldsOf(assistantId));
    if (agent !== assistantId) return;
    const example = names && compact(Object.fromEntries(names.map((name) => [name, "…"])));
    text.placeholder = example ? `This graph takes JSON: ${example}` : attributes.placeholder;
  }

  function showState({ running, asking }) {
    stopButton.hidden = !running;
    hint.textContent = asking ? "A new message drops the open question." : running ? "A new message waits its turn." : "";
  }

  showState({});
  return { element: h("div", { class: "dock" }, problems, form), useAgent, showState };
}
