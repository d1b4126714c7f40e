import assert from "node:assert/strict";
import { test } from "node:test";

import { clipped, count, duration, span } from "../../../app/threadkeep/console/static/lib/format.js";

test("a count groups its digits and agrees with its noun", () => {
  assert.equal(count(1, "token"), "1 token");
  assert.equal(count(1200, "token"), "1,200 tokens");
});

test("a length of time is given in its two largest units", () => {
  assert.deepEqual([999, 999.6, 61_000].map(duration), ["999 ms", "1.0 s", "1 min 1 s"]);
  assert.equal(span(90_061_000), "1 d 1 h");
});

test("clipping never leaves half of a character", () => {
  assert.equal(clipped("a😀b", 2), "a…");
  assert.equal(clipped("ab", 2), "ab");
});
