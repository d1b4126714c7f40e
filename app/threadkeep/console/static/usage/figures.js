// Sums of usage, and their words. A cost that isn't known is never shown as 0.

import { count, number } from "../lib/format.js";

const DAY = 86_400_000;
const ADDED = [
  "calls",
  "input_tokens",
  "output_tokens",
  "total_tokens",
  "priced_usd",
  "unpriced_calls",
  "estimated_calls",
];

export const addedUp = (rows) =>
  Object.fromEntries(ADDED.map((name) => [name, rows.reduce((sum, row) => sum + row[name], 0)]));

/** What is left of `whole` without `parts`. They were read at different moments, so it stops at 0. */
export function remainder(whole, parts) {
  const taken = addedUp(parts);
  if (whole.calls <= taken.calls) return addedUp([]);
  const left = (name) => Math.max(0, Number((whole[name] - taken[name]).toFixed(10)));
  return Object.fromEntries(ADDED.map((name) => [name, left(name)]));
}

export function dollars(usd) {
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: usd < 0.1 ? 4 : 2 };
  return `$${usd.toLocaleString("en", digits)}`;
}

export function cost({ priced_usd, unpriced_calls }) {
  if (!unpriced_calls) return dollars(priced_usd);
  return priced_usd > 0 ? `${dollars(priced_usd)} + unknown` : "unknown";
}

const short = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export const MEASURES = {
  Cost: {
    of: (row) => row.priced_usd,
    text: cost,
    tick: (usd) => `$${short(usd)}`,
    isPartial: (row) => row.unpriced_calls > 0,
  },
  Tokens: {
    of: (row) => row.total_tokens,
    text: (row) => count(row.total_tokens, "token"),
    tick: short,
    isPartial: () => false,
  },
};

/** What keeps a total from being exact. */
export const caveats = ({ unpriced_calls, estimated_calls }) =>
  [
    unpriced_calls > 0 &&
      `The price of ${count(unpriced_calls, "call")} is unknown. Choose Model to see which models have none. ` +
        'Add them under "prices" in the project file, and later calls get a cost.',
    estimated_calls > 0 &&
      `The provider reported no tokens for ${number(estimated_calls)} of the calls, so their cost is an estimate.`,
  ].filter(Boolean);

const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);

/** The first of the last `length` days, in UTC. */
export const firstDay = (length, now = Date.now()) => dayOf(now - (length - 1) * DAY);

/** Up to today, or to `last` if the server's clock is ahead of this one. */
export function daysFrom(first, last = first, now = Date.now()) {
  const length = Math.floor((Math.max(now, Date.parse(last)) - Date.parse(first)) / DAY) + 1;
  return Array.from({ length }, (_, index) => dayOf(Date.parse(first) + index * DAY));
}

export const dayName = (day, more) =>
  new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC", ...more });

/** The top of an axis: a round number from `most` up, whose half is round too. */
export function roundTop(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= most) * unit;
}
