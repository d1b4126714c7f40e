// The state as the editor shows it, and what was changed there.

import { isObject, same } from "../lib/json.js";
import { isMessage } from "../lib/messages.js";

const SHOWN = ["type", "id", "name", "content", "tool_calls", "tool_call_id"];

const isStored = (item) => isMessage(item) && item.id && "response_metadata" in item;
const picked = (message, wanted) => Object.fromEntries(Object.entries(message).filter(wanted));
const isShown = ([name, value]) => SHOWN.includes(name) && (name === "content" || value?.length > 0);
const brief = (item) => (isStored(item) ? picked(item, isShown) : item);

/** Messages go without their token counts and the like, and after the shorter keys. */
export function editable(values) {
  const isTranscript = (value) => Array.isArray(value) && value.some(isStored);
  const entries = Object.entries(values).sort(
    ([, one], [, other]) => isTranscript(one) - isTranscript(other),
  );
  return Object.fromEntries(
    entries.map(([key, value]) => [key, Array.isArray(value) ? value.map(brief) : value]),
  );
}

/** The keys of `typed` that differ. A message gets back what the editor left out. */
export function editedKeys(values, typed) {
  if (!isObject(typed)) throw new Error('The state must be a JSON object, such as {"name": "value"}.');
  const shown = new Map(Object.entries(editable(values)));
  const whole = (key, value) => {
    if (!Array.isArray(value) || !Array.isArray(values[key])) return value;
    const stored = new Map(values[key].filter(isStored).map((one) => [one.id, one]));
    const leftOut = (id) => picked(stored.get(id), (entry) => !isShown(entry));
    return value.map((item) => (stored.has(item?.id) ? { ...leftOut(item.id), ...item } : item));
  };
  const changed = Object.entries(typed).filter(([key, value]) => !same(value, shown.get(key)));
  return Object.fromEntries(changed.map(([key, value]) => [key, whole(key, value)]));
}
