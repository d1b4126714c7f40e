import assert from "node:assert/strict";
import { test } from "node:test";

import { requestFor } from "../../../app/threadkeep/console/static/inspector/sent.js";

const reply = (id, sent) => ({ id, response_metadata: { threadkeep: { sent } } });

test("a text that is recorded as ranges of an earlier one is rebuilt by code points", () => {
  const first = reply("1", { system: "Be kind 🙂. It is noon." });
  const second = reply("2", { system: { same_as: "1", parts: [[0, 17], "late."] } });
  assert.equal(requestFor(second, [first, second]).system, "Be kind 🙂. It is late.");
});
