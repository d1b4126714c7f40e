// For each tool, a heat map of its success rate and a line of its latency, over the same slots of time.

import { h, morph, patch, setText, svg } from "../lib/dom.js";
import { count, duration, moment, number } from "../lib/format.js";
import { clock } from "../lib/widgets.js";

const MOST_SLOTS = 28;
const LEVELS = [
  [0.99, "from 99%"],
  [0.9, "from 90%"],
  [0.5, "from 50%"],
  [0, "below 50%"],
];

const sum = (buckets, name) => buckets.reduce((total, bucket) => total + bucket[name], 0);

/** A lost call has no time, so `mean` is null where all were lost. */
function totalsOf(buckets) {
  const [calls, failures, lost] = ["calls", "failures", "lost"].map((name) => sum(buckets, name));
  const timed = calls > lost;
  return {
    calls,
    failures,
    lost,
    rate: 1 - failures / calls,
    mean: timed ? sum(buckets, "total_ms") / (calls - lost) : null,
    slowest: timed ? Math.max(...buckets.map(({ max_ms }) => max_ms)) : null,
  };
}

const time = (ms) => (ms === null ? "unknown" : duration(ms));

/** Rounded down, so that 100% means no failure at all. */
const percent = ({ calls, failures }) => `${Math.floor((1000 * (calls - failures)) / calls) / 10}%`;

/** The starts of the slots, and their length: a whole number of the server's buckets. */
function slotsFor(buckets, hours) {
  const unit = Math.max(...buckets.map(({ seconds }) => seconds)) * 1000;
  const period = hours * 3_600_000;
  const length = Math.ceil(period / (period > 86_400_000 ? MOST_SLOTS : 24) / unit) * unit;
  const times = buckets.map(({ start }) => Date.parse(start));
  // This machine's clock may differ from the server's, and no bucket must fall off either end.
  const first = Math.floor(times.reduce((a, b) => Math.min(a, b), Date.now() - period) / length);
  const last = Math.floor(times.reduce((a, b) => Math.max(a, b), Date.now()) / length);
  return { length, starts: Array.from({ length: last - first + 1 }, (_, index) => (first + index) * length) };
}

function heatMap(slots) {
  const cells = slots.map((slot) => {
    if (!slot.calls) return h("span", { class: "cell" });
    const title = `${moment(slot.start)}: ${percent(slot)} of ${count(slot.calls, "call")} succeeded, mean ${time(slot.mean)}`;
    return h("span", {
      class: `cell level-${LEVELS.findIndex(([least]) => slot.rate >= least)}`,
      role: "img",
      title,
    });
  });
  return h("div", { class: "heat" }, cells);
}

function trend(slots) {
  const [width, height, edge] = [132, 28, 3];
  const used = slots.map((slot, index) => ({ ...slot, index })).filter(({ mean }) => mean !== null);
  const top = Math.max(1, ...used.map(({ mean }) => mean));
  const points = used.map(({ mean, index }) => [
    edge + (index / Math.max(1, slots.length - 1)) * (width - 2 * edge),
    height - edge - (mean / top) * (height - 2 * edge),
  ]);
  const label = `Mean latency: ${used.map(({ mean }) => duration(mean)).join(", ") || "unknown"}`;
  return svg(
    "svg",
    { class: "trend", width, height, role: "img", "aria-label": label },
    svg("line", { x1: 0, x2: width, y1: height - 1, y2: height - 1 }),
    svg("polyline", { points: points.join(" ") }),
    points.slice(-1).map(([cx, cy]) => svg("circle", { cx, cy, r: 2.5 })),
  );
}

function toolRows(tool) {
  const figure = (label, text) => h("td", { class: "right", "data-label": label }, text);
  const { last_error, last_error_at } = tool.failing ?? {};
  const trouble = [
    tool.lost > 0 && h("p", { class: "lost" }, `${count(tool.lost, "call")} lost`),
    last_error &&
      h("p", null, h("span", { class: "muted" }, "Last error, ", clock(last_error_at), ": "), last_error),
  ].filter(Boolean);
  return [
    h(
      "tr",
      null,
      h("th", { scope: "row", class: "mono" }, tool.name),
      h("td", { class: "wide" }, heatMap(tool.slots)),
      figure("Success", percent(tool)),
      figure("Calls", number(tool.calls)),
      h("td", { class: "line" }, trend(tool.slots)),
      figure("Mean", time(tool.mean)),
      figure("Slowest", time(tool.slowest)),
    ),
    trouble.length > 0 && h("tr", { class: "trouble" }, h("td", { colspan: 7 }, trouble)),
  ];
}

export function statsTable() {
  const titles = ["Tool", "", "Success", "Calls", "Latency", "Mean", "Slowest"];
  const head = titles.map((title, index) =>
    h("th", { scope: "col", class: [2, 3, 5, 6].includes(index) && "right" }, title),
  );
  const thead = h("thead", null, h("tr", null, head));
  const table = h("table", { class: "stats" });
  const key = (kind, label) => h("span", null, h("span", { class: `cell ${kind}` }), label);
  const legend = [LEVELS.map(([, label], level) => key(`level-${level}`, label)), key("", "no calls")];

  function update(buckets, hours) {
    const { length, starts } = slotsFor(buckets, hours);
    const tools = [...Map.groupBy(buckets, ({ tool }) => tool)].map(([name, own]) => {
      const bySlot = Map.groupBy(own, ({ start }) => Math.floor(Date.parse(start) / length) * length);
      return {
        name,
        ...totalsOf(own),
        failing: own.findLast(({ last_error }) => last_error),
        slots: starts.map((start) => ({ start, ...totalsOf(bySlot.get(start) ?? []) })),
      };
    });
    // Trouble first.
    tools.sort((a, b) => a.rate - b.rate || a.name.localeCompare(b.name));
    setText(head[1], `Success rate since ${moment(starts[0])}`);
    patch(
      table,
      [null, ...tools],
      (tool) => tool?.name,
      (tool) => (tool ? h("tbody") : thead),
      (body, tool) => tool && morph(body, toolRows(tool)),
    );
  }

  return {
    element: h("div", { class: "stack" }, table, h("small", { class: "legend muted" }, legend)),
    update,
  };
}
