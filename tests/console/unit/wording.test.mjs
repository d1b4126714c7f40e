import assert from "node:assert/strict";
import { test } from "node:test";

import { refusalText, verdictOf, whyItAsks } from "../../../app/threadkeep/console/static/inbox/wording.js";

test("a rule is told with the value that met it", () => {
  const told = (text, args) => whyItAsks({ reasons: [{ type: "rule", text }], args })[0].text;
  assert.equal(
    told("to.country not in [DE]", { to: { country: "FR" } }),
    'Approval is needed when to.country is none of [DE]. The agent gave "FR".',
  );
  assert.equal(told("amount>=5", {}), "Approval is needed when amount is at least 5. The agent gave none.");
  assert.equal(
    told("Every call of this tool needs approval.", {}),
    "Every call of this tool needs approval.",
  );
});

test("a warning is told once", () => {
  const reasons = [{ type: "unclear", text: "It may repeat." }];
  const told = whyItAsks({ reasons, problem: "The facts changed. It may repeat." });
  assert.deepEqual(
    told.map(({ text }) => text),
    ["The facts changed.", "It may repeat."],
  );
});

test("only a call that ran and succeeded is green", () => {
  const outcomes = [
    undefined,
    "ok",
    "started",
    "paused",
    "asked_again",
    "refused",
    "failed",
    "timed_out",
    "unknown",
  ];
  for (const type of ["approve", "edit", "retry"]) {
    const toneOf = (outcome) =>
      verdictOf({ status: "decided", decision: { type }, result: outcome && { outcome, content: null } })
        .tone;
    assert.deepEqual(
      outcomes.filter((outcome) => toneOf(outcome) === "good"),
      ["ok"],
    );
  }
});

test("a refused answer is explained without the server's vocabulary", () => {
  const refusals = [
    [409, "Interrupt 0a1b was already expired at noon.", { status: "expired" }],
    [409, "Interrupt 0a1b was already superseded at noon.", { status: "superseded" }],
    [409, "Approval 7 is not the pending one, so the answer was not taken."],
    [409, "Thread 0a1b has no interrupt 0a1b."],
    [404, "Thread 0a1b was not found."],
    [
      422,
      "That is not a valid answer to interrupt 0a1b, which is still pending: edited_action.args.amount: too big",
    ],
  ];
  for (const [status, message, details = {}] of refusals) {
    assert.doesNotMatch(
      refusalText({ status, message, details }),
      /interrupt|0a1b|superseded|pending|edited_action/i,
    );
  }
});
