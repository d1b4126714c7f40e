import assert from "node:assert/strict";
import { test } from "node:test";

import { standing } from "../../../app/threadkeep/console/static/threads/standing.js";

const stoppedBefore = (...next) => ({
  approvals: [],
  canContinue: next.length > 0,
  lastEnded: { status: "interrupted" },
  state: { next },
});

test("a stopped run names each node that is left once, and the start as the input", () => {
  assert.equal(standing(stoppedBefore("tools", "tools")), "Stopped before tools.");
  assert.equal(standing(stoppedBefore("__start__")), "Stopped before input.");
  assert.equal(standing(stoppedBefore()), "Stopped.");
});
