// What the model was sent, rebuilt from the note that an agent leaves on each reply.

import { isObject } from "../lib/json.js";

export const noteOf = (message) => message?.response_metadata?.threadkeep?.sent;

/** A note refers to an earlier reply's for a long value, whole or in ranges of code points. */
function resolved(note, key, messages) {
  const value = note[key];
  if (!isObject(value)) return value;
  const earlier = noteOf(messages.find(({ id }) => id === value.same_as))?.[key];
  if (earlier === undefined || isObject(earlier))
    return "(Recorded on a message that has since been removed.)";
  if (!value.parts) return earlier;
  const points = [...earlier];
  return value.parts.map((part) => (Array.isArray(part) ? points.slice(...part).join("") : part)).join("");
}

export function requestFor(reply, messages) {
  const note = noteOf(reply);
  const earlier = messages.slice(0, messages.indexOf(reply));
  const from = earlier.findIndex(({ id }) => id === note.from);
  const sent = earlier.filter(({ id }, index) => note.pinned?.includes(id) || (from >= 0 && index >= from));
  return {
    system: resolved(note, "system", earlier),
    summary: resolved(note, "summary", earlier),
    added: resolved(note, "note", earlier),
    tools: [resolved(note, "tools", earlier) ?? []].flat(),
    messages: sent,
    leftOut: earlier.length - sent.length,
    cutTo: note.cut_to,
    tokens: note.tokens,
  };
}
