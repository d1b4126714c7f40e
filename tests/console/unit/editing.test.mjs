import assert from "node:assert/strict";
import { test } from "node:test";

import { editable, editedKeys } from "../../../app/threadkeep/console/static/inspector/editing.js";

const calls = [{ id: "c", name: "refund", args: {} }];
const reply = {
  type: "ai",
  id: "1",
  name: null,
  content: "Hi",
  tool_calls: calls,
  response_metadata: { model: "m" },
};
const values = { messages: [reply], total: 1 };

test("the editor shows short keys first, and messages without their metadata", () => {
  assert.deepEqual(Object.entries(editable(values)), [
    ["total", 1],
    ["messages", [{ type: "ai", id: "1", content: "Hi", tool_calls: calls }]],
  ]);
});

test("only the keys that differ are sent", () => {
  assert.deepEqual(editedKeys(values, editable(values)), {});
  assert.deepEqual(editedKeys(values, { total: 2, other: null }), { total: 2, other: null });
});

test("an edited message gets back what was hidden, and not what was deleted", () => {
  const { messages } = editedKeys(values, { messages: [{ type: "ai", id: "1", content: "Bye" }] });
  assert.deepEqual(messages, [
    { type: "ai", id: "1", name: null, content: "Bye", response_metadata: { model: "m" } },
  ]);
});
