// What model calls used and cost, by user, agent, model and day.

import { h, morph, patch } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { button, empty, notice } from "../lib/widgets.js";
import { usageChart } from "./chart.js";
import { MEASURES, caveats, cost } from "./figures.js";
import { loadReport } from "./report.js";
import { usageTable } from "./table.js";

const PERIODS = [7, 30, 90];
const GROUPS = ["User", "Agent", "Model", "Day"];
const NOTHING = ["No model calls in this period", "Tokens and costs appear once an agent calls a model."];

function tabs(label, names, choose) {
  const buttons = names.map((name) => button(name, () => choose(name)));
  const mark = (chosen) =>
    names.forEach(
      (name, place) => (buttons[place].ariaPressed = String(name.toLowerCase() === chosen.toLowerCase())),
    );
  return { element: h("div", { class: "tabs", role: "group", "aria-label": label }, buttons), mark };
}

export function usageView({ signal }) {
  let asked = { length: 30, by: "user", filters: {}, measure: null };
  const options = PERIODS.map((value) =>
    h("option", { value, selected: value === asked.length }, `Last ${value} days`),
  );
  const period = h(
    "select",
    { "aria-label": "Period", onchange: () => ask({ length: Number(period.value) }) },
    options,
  );
  const groups = tabs("Group by", GROUPS, (name) => ask({ by: name.toLowerCase() }));
  const measures = tabs("Chart", Object.keys(MEASURES), (measure) => ask({ measure }));
  const [chart, table] = [usageChart(), usageTable(narrow)];
  const [filters, sums, notes] = [
    h("div", { class: "row" }),
    h("dl", { class: "sums" }),
    h("div", { class: "stack" }),
  ];
  const about = h("div", null, h("p", { class: "muted" }, "Loading…"));
  const small =
    "Days are in UTC. Costs are token counts at list prices or your own, not invoices. Only an admin sees other users.";
  const figures = h(
    "div",
    { class: "stack figures", hidden: true },
    sums,
    notes,
    h(
      "section",
      { class: "card stack" },
      h("header", { class: "row" }, groups.element, measures.element),
      chart.element,
    ),
    table.element,
    h("small", { class: "muted" }, small),
  );

  function ask(change) {
    asked = { ...asked, ...change };
    figures.ariaBusy = "true";
    patch(filters, Object.entries(asked.filters), (entry) => entry.join(), filterButton);
    refresh();
  }

  /** Within one user, their agents are the next question, and within anything else, its users. */
  function narrow(dimension, name) {
    const only = { ...asked.filters, [dimension]: name };
    ask({ filters: only, by: ["user", "agent", "model", "day"].find((by) => !(by in only)) });
    filters.lastChild.focus();
  }

  function filterButton([dimension, name]) {
    const widen = () => {
      const { [dimension]: _, ...rest } = asked.filters;
      ask({ filters: rest, by: dimension });
      period.focus();
    };
    const attributes = {
      type: "button",
      class: "filter",
      "aria-label": `Remove the filter ${dimension}: ${name}`,
    };
    return h("button", { ...attributes, onclick: widen }, h("span", null, `${dimension}: ${name}`), "×");
  }

  async function load() {
    const question = asked;
    const report = await loadReport(question);
    if (question !== asked) return;
    const { total } = report;
    const sum = (name, value) =>
      h("div", { class: "card" }, h("dt", { class: "label" }, name), h("dd", null, value));
    morph(about, !total.calls && h("div", { class: "card" }, empty("usage", ...NOTHING)));
    morph(
      sums,
      sum("Cost", cost(total)),
      sum("Model calls", number(total.calls)),
      sum("Tokens in", number(total.input_tokens)),
      sum("Tokens out", number(total.output_tokens)),
    );
    morph(
      notes,
      caveats(total).map((text) => notice("warn", text)),
    );
    groups.mark(report.by);
    measures.mark(report.measure);
    chart.update(report);
    table.update(report);
    Object.assign(figures, { hidden: !total.calls, ariaBusy: null });
  }

  function failed(error) {
    // Figures for another period or filter would mislead. Those that are merely a minute old can stay.
    if (figures.ariaBusy) figures.hidden = true;
    const text = h("span", null, `The figures couldn't be loaded. ${error.message}`);
    morph(
      about,
      notice(
        "bad",
        text,
        button("Try again", () => refresh()),
      ),
    );
  }

  const refresh = poll(load, { seconds: 60, signal, onError: failed });
  return h(
    "div",
    { class: "page usage" },
    h("header", { class: "row" }, h("h1", null, "Usage"), period),
    filters,
    about,
    figures,
  );
}
