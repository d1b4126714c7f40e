// Reading LangChain messages, and the plain objects and pairs that a graph may keep in their place.

import { isObject } from "./json.js";

const ROLES = new Map([
  ["user", "human"],
  ["assistant", "ai"],
  ["AIMessageChunk", "ai"],
]);

export const isMessage = (value) =>
  isObject(value) && "content" in value && ("type" in value || "role" in value);

export function roleOf(message) {
  const given = String(message.role ?? message.type);
  return ROLES.get(given) ?? given;
}

const isPair = (value) => Array.isArray(value) && value.length === 2 && typeof value[0] === "string";

/** Without `add_messages`, a list keeps LangChain's shorthands: `(role, text)`, and a user's bare text. */
export function messagesIn(values) {
  const given = Array.isArray(values?.messages) ? values.messages : [];
  if (given.every((one) => typeof one === "string")) return [];
  const expanded = (one) =>
    typeof one === "string"
      ? { role: "user", content: one }
      : isPair(one)
        ? { role: one[0], content: one[1] }
        : one;
  return given.map(expanded).filter(isMessage);
}

export const callsOf = (message) =>
  Array.isArray(message.tool_calls) ? message.tool_calls.filter(isObject) : [];

const blocksOf = ({ content }) =>
  [content ?? []].flat().map((block) => (isObject(block) ? block : { type: "text", text: String(block) }));

/** Attachments are named, never loaded. */
export const textOf = (message) =>
  blocksOf(message)
    .map(({ type, text }) =>
      type === "text" ? text : /^(image|audio|video|file)/.test(type) ? `[${type}]` : "",
    )
    .join("");

export const reasoningOf = (message) =>
  [
    message.additional_kwargs?.reasoning_content,
    ...blocksOf(message).map((one) => one.reasoning ?? one.thinking),
  ]
    .filter((part) => typeof part === "string")
    .join("");
