// Reads what the page shows from `GET /usage`.

import * as api from "../lib/api.js";
import { MEASURES, addedUp, daysFrom, firstDay, remainder } from "./figures.js";

const MOST_SERIES = 5;

/** Without `auth`, calls belong to nobody. */
export const nameOf = (name) => name ?? "(no user)";

/** `by` is user, agent, model or day. A `measure` of null picks cost, unless none is known. */
export async function loadReport({ length, by, filters, measure }) {
  const since = firstDay(length);
  const read = (dimensions, only) => api.get("usage", { by: dimensions, since, ...filters, ...only });
  const [daily, groups] = await Promise.all([read("day"), by === "day" ? [] : read(by)]);
  const total = addedUp(daily);
  measure ??= total.priced_usd > 0 ? "Cost" : "Tokens";
  const { of } = MEASURES[measure];
  groups.sort((one, other) => of(other) - of(one) || other.total_tokens - one.total_tokens);

  // A row for each day of each of a thousand users would be megabytes, so only the largest are read by day.
  const hasOthers = groups.length > MOST_SERIES;
  const largest = groups.filter((group) => !hasOthers || group[by] !== null).slice(0, MOST_SERIES);
  const limits = hasOthers ? largest.map((group) => ({ [by]: group[by] })) : groups.length ? [{}] : [];
  const split = (await Promise.all(limits.map((only) => read(`day,${by}`, only)))).flat();

  const days = daysFrom(since, daily.at(-1)?.day);
  const eachDay = (rows) => {
    const byDay = Map.groupBy(rows, ({ day }) => day);
    return days.map((day) => addedUp(byDay.get(day) ?? []));
  };
  const totals = eachDay(daily);
  const series = largest.map((group, place) => ({
    name: nameOf(group[by]),
    colour: place,
    days: eachDay(split.filter((row) => row[by] === group[by])),
  }));
  if (hasOthers) {
    const rest = totals.map((whole, place) =>
      remainder(
        whole,
        series.map((one) => one.days[place]),
      ),
    );
    series.push({ name: `${groups.length - largest.length} more`, colour: "rest", days: rest });
  }
  if (by === "day") series.push({ name: "All calls", colour: 0, days: totals });
  return { by, measure, total, days, totals, series, rows: by === "day" ? daily.toReversed() : groups };
}
