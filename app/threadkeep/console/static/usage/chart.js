// A stacked bar for each day. To assistive technology it is a slider over the days, which reads out their figures.

import { h, morph, svg } from "../lib/dom.js";
import { MEASURES, addedUp, dayName, roundTop } from "./figures.js";

// In percent of the plot's height. An unknown cost has no size, so its mark has a fixed one.
const [ROOM, UNKNOWN] = [92, 6];

const percent = (value) => `${value.toFixed(3)}%`;

export function usageChart() {
  const [scale, dates] = ["scale", "dates"].map((name) => h("div", { class: name, "aria-hidden": "true" }));
  const drawing = svg("svg", { "aria-hidden": "true" });
  const listeners = {
    onkeydown,
    onpointerdown: point,
    onpointermove: point,
    onpointerleave: leave,
    onblur: leave,
  };
  const plot = h(
    "div",
    { class: "plot", role: "slider", tabindex: 0, "aria-valuemin": 0, ...listeners },
    drawing,
  );
  const readout = h("figcaption");
  let report;
  /** Null for the whole period. */
  let chosenDay = null;

  function choose(place) {
    const day = report.days[Math.max(0, Math.min(report.days.length - 1, place))];
    if (day !== chosenDay) draw((chosenDay = day));
  }

  function point({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    choose(Math.floor(((clientX - left) / width) * report.days.length));
  }

  /** A finger's day stays when it is lifted, since the hand was covering the figures. */
  function leave({ pointerType }) {
    if (pointerType !== "touch") draw((chosenDay = null));
  }

  function onkeydown(event) {
    const moves = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -7, PageUp: 7 };
    const move = { ...moves, Home: -Infinity, End: Infinity }[event.key];
    if (!move) return;
    event.preventDefault();
    choose(Number(plot.ariaValueNow) + move);
  }

  function bar(place, top) {
    const { of, isPartial } = MEASURES[report.measure];
    const slot = 100 / report.days.length;
    const across = { x: percent((place + 0.12) * slot), width: percent(0.76 * slot) };
    let level = 100;
    const piece = (kind, height) =>
      height > 0 &&
      svg("rect", { class: kind, ...across, y: percent((level -= height)), height: percent(height) });
    return svg(
      "g",
      null,
      report.series.map(({ colour, days }) => piece(`series-${colour}`, (ROOM * of(days[place])) / top)),
      isPartial(report.totals[place]) && piece("unknown", UNKNOWN),
    );
  }

  function draw() {
    const { days, totals, series, measure } = report;
    const { of, text, tick, isPartial } = MEASURES[measure];
    const most = Math.max(...totals.map(of));
    const top = most > 0 ? roundTop(most) : 1;
    const place = days.indexOf(chosenDay);
    const slot = 100 / days.length;
    const rule = (share) => {
      const y = percent(100 - ROOM * share);
      return svg("line", { x1: 0, x2: "100%", y1: y, y2: y });
    };
    const stripes = {
      id: "stripes",
      width: 4,
      height: 4,
      patternUnits: "userSpaceOnUse",
      patternTransform: "rotate(45)",
    };
    morph(
      drawing,
      svg("pattern", stripes, svg("rect", { width: 2, height: 4 })),
      svg("rect", {
        class: "chosen",
        x: percent(place * slot),
        width: percent(place < 0 ? 0 : slot),
        height: "100%",
      }),
      [0, 0.5, 1].map(rule),
      days.map((_, index) => bar(index, top)),
    );
    morph(scale, most > 0 && [1, 0.5, 0].map((share) => h("span", null, tick(top * share))));
    morph(
      dates,
      [days[0], days[days.length >> 1], days.at(-1)].map((day) => h("span", null, dayName(day))),
    );

    const figure = (rows) => text(place < 0 ? addedUp(rows) : rows[place]);
    const entry = (kind, name, value) =>
      h(
        "li",
        null,
        h("span", { class: `swatch ${kind}` }),
        h("span", { class: "name", title: name }, name),
        value && h("span", { class: "time" }, value),
      );
    const when =
      place < 0 ? `${dayName(days[0])} to ${dayName(days.at(-1))}` : dayName(chosenDay, { weekday: "short" });
    morph(
      readout,
      h("p", null, h("strong", null, when), h("strong", { class: "time" }, figure(totals))),
      h(
        "ul",
        null,
        series.map((one) => entry(`series-${one.colour}`, one.name, figure(one.days))),
        totals.some(isPartial) && entry("unknown", "Calls of unknown price"),
      ),
    );

    const now = place < 0 ? days.length - 1 : place;
    const parts = series
      .filter((one) => one.days[now].calls)
      .map((one) => `${one.name} ${text(one.days[now])}`);
    plot.ariaLabel = `${measure} for each day`;
    [plot.ariaValueMax, plot.ariaValueNow] = [days.length - 1, now];
    plot.ariaValueText = [
      `${dayName(days[now])}: ${text(totals[now])}`,
      ...(series.length > 1 ? parts : []),
    ].join(", ");
  }

  const element = h("figure", { class: "chart" }, h("div", { class: "frame" }, scale, plot, dates), readout);
  return { element, update: (loaded) => draw((report = loaded)) };
}
