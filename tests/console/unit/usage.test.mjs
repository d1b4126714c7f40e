import assert from "node:assert/strict";
import { test } from "node:test";

import {
  addedUp,
  cost,
  daysFrom,
  firstDay,
  remainder,
  roundTop,
} from "../../../app/threadkeep/console/static/usage/figures.js";

const row = (more) => ({ ...addedUp([]), ...more });

test("only a cost that is known to be nothing reads as 0", () => {
  const costs = [
    [0, 0],
    [0, 1],
    [1234.5, 1],
    [0.0021, 0],
    [0.00001, 0],
  ];
  assert.deepEqual(
    costs.map(([priced_usd, unpriced_calls]) => cost({ priced_usd, unpriced_calls })),
    ["$0.00", "unknown", "$1,234.50 + unknown", "$0.0021", "<$0.0001"],
  );
});

test("a remainder has no rounding noise, and keeps what is unknown", () => {
  const parts = [row({ calls: 1, priced_usd: 0.3 })];
  assert.equal(
    cost(remainder(row({ calls: 2, priced_usd: 0.1 + 0.2, unpriced_calls: 1 }), parts)),
    "unknown",
  );
  assert.deepEqual(remainder(row({}), parts), row({}));
});

test("days are in UTC, and reach the server's last one", () => {
  const now = Date.parse("2026-03-01T23:30:00Z");
  assert.equal(firstDay(2, now), "2026-02-28");
  assert.deepEqual(daysFrom("2026-02-28", "2026-03-02", now), ["2026-02-28", "2026-03-01", "2026-03-02"]);
});

test("an axis ends at a round number above its largest bar", () => {
  assert.deepEqual([1, 17, 999, 4100].map(roundTop), [1, 20, 1000, 5000]);
});
