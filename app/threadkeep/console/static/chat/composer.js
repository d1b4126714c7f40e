// The box in which a message is written.

import * as api from "../lib/api.js";
import { h, setText, show } from "../lib/dom.js";
import { compact, isObject, parse, parseTyped } from "../lib/json.js";
import { attempt, button, notice } from "../lib/widgets.js";
import { isUnfinished } from "../threads/live.js";
import { moreInput, valuesOf } from "./more-input.js";
import { kept, unconfirmed, untried } from "./unconfirmed.js";

const MESSAGES = { placeholder: "Write a message", isJson: isWholeInput, fields: {} };
const UNKNOWN = {
  placeholder: "Write a message, or the graph's input as JSON",
  isJson: (text) => /^\s*\{/.test(text),
  fields: {},
};
export const CANCELS_A_REQUEST =
  "If the agent asks for an approval first, this message can cancel that request.";

function isWholeInput(text) {
  try {
    const given = parse(text);
    return isObject(given) && Array.isArray(given.messages);
  } catch {
    return false;
  }
}

/** What the graph takes as input. */
async function kindOf(assistantId) {
  const schemas = await api.get(`assistants/${encodeURIComponent(assistantId)}/schemas`).catch(() => null);
  const { properties, required = [] } = schemas?.input_schema ?? {};
  if (!properties) return UNKNOWN;
  const { messages, ...fields } = properties;
  if (messages) return { ...MESSAGES, fields, needsMore: required.some((name) => name !== "messages") };
  const example = compact(Object.fromEntries(Object.keys(properties).map((name) => [name, "…"])));
  return { placeholder: `This graph takes JSON: ${example}`, isJson: () => true, fields: {} };
}

function hintFor({ running, asking, holding }) {
  if (holding) return "A new message waits for the decision.";
  if (asking) return "A new message cancels the open request.";
  return running ? `It waits its turn. ${CANCELS_A_REQUEST}` : "";
}

/** `send` returns the run that it started. */
export function composer({ draftKey, isFirst, send, stop }) {
  const last = unconfirmed(draftKey);
  const draft = `threadkeep.draft ${draftKey}`;
  const moreDraft = kept(`${draft} more`);
  const attributes = {
    rows: 1,
    "aria-label": "Message",
    placeholder: MESSAGES.placeholder,
    "data-first": true,
  };
  const text = h("textarea", { ...attributes, onkeydown, oninput: keepDraft }, sessionStorage.getItem(draft));
  const more = moreInput(() => moreDraft.write(more.read()));
  const stepping = h("input", { type: "checkbox" });
  const hint = h("p", { class: "hint" });
  const problems = h("div");
  const stopButton = button("Stop", () => attempt(stopButton, problems, stop).then(focus));
  const form = h(
    "form",
    { class: "composer", onsubmit },
    more.element,
    text,
    hint,
    h(
      "div",
      { class: "row" },
      h(
        "label",
        { class: "check muted", title: "Pause before each step, in the Inspector" },
        stepping,
        "Step through",
      ),
      stopButton,
      h("button", { class: "primary" }, "Send"),
    ),
  );
  let agent;
  let kind = MESSAGES;
  let state = {};

  function focus() {
    // On a phone, it would cover the answer with a keyboard.
    if (matchMedia("(pointer: fine)").matches) text.focus();
  }

  function keepDraft() {
    if (text.value) sessionStorage.setItem(draft, text.value);
    else sessionStorage.removeItem(draft);
    showState(state);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) onsubmit(event);
  }

  function onsubmit(event) {
    event.preventDefault();
    const typed = text.value;
    if (!typed.trim()) return;
    attempt(form, problems, async () => {
      const { isJson, fields } = await kind;
      const sent = last.identify({ typed, more: more.read(), agent, stepping: stepping.checked });
      // With an id of its own, the message can be shown before it is stored, and only once after.
      const message = { role: "user", content: sent.typed, id: sent.id };
      const input = isJson(typed) ? parseTyped(typed) : { messages: [message] };
      const others = Object.keys(sent.more).length && { ...valuesOf(sent.more, fields), ...input };
      const run = await send({ assistant_id: sent.agent, input: others || input }, sent).catch(explained);
      accepted({ ...sent, typed }, run);
    });
  }

  function explained(error) {
    if (![0, 502, 504].includes(error.status)) throw error;
    throw new Error(
      `${error.message} The message may have arrived. Send it again as it is: it will run only once.`,
    );
  }

  function accepted(sent, { thread_id, run_id }) {
    untried(thread_id).write({ ...sent, run_id });
    last.forget();
    if (text.value.startsWith(sent.typed)) text.value = text.value.slice(sent.typed.length);
    more.write({});
    moreDraft.forget();
    keepDraft();
  }

  /** Puts text back, without losing what has been typed since. */
  function restore(typed) {
    text.value = [typed, text.value].filter(Boolean).join("\n");
    keepDraft();
  }

  /** Learns from the thread what became of the last message. */
  function settle(live) {
    const lost = form.ariaBusy !== "true" && last.read();
    const arrived = lost && live.runs.find((run) => run.kwargs?.input?.messages?.[0]?.id === lost.id);
    if (arrived) {
      accepted(lost, arrived);
      show(problems, notice("", "The message did arrive."));
    }
    const tried = untried(live.id);
    const sent = tried.read();
    const run = sent && live.runs.find(({ run_id }) => run_id === sent.run_id);
    if (!run || isUnfinished(run)) return;
    tried.forget();
    if (run.status !== "error") return;
    // A message that was stored is in the conversation, and Try again goes on from it.
    if (!live.messages.some(({ id }) => id === sent.id)) restore(sent.typed);
    moreDraft.write({ ...sent.more, ...more.read() });
    more.write(moreDraft.read());
  }

  async function useAgent(assistantId) {
    if (agent === assistantId) return;
    agent = assistantId;
    kind = kindOf(assistantId);
    const { placeholder, fields, needsMore } = await kind;
    if (agent !== assistantId) return;
    text.placeholder = placeholder;
    more.offer(fields, Boolean(isFirst && needsMore));
    more.write(moreDraft.read() ?? {});
  }

  function showState(given) {
    state = given;
    stopButton.hidden = !state.running;
    setText(hint, state.asking || text.value.trim() ? hintFor(state) : "");
    hint.classList.toggle("warning", !state.holding);
  }

  showState({});
  const element = h("div", { class: "dock" }, problems, form);
  return { element, useAgent, showState, settle, restore, focus, startAfresh: last.forget };
}
