// A row for each user, agent, model or day. A name narrows the page to it.

import { h, morph, patch, setText } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { button } from "../lib/widgets.js";
import { cost, dayName } from "./figures.js";
import { nameOf } from "./report.js";

const PAGE = 50;
const COLUMNS = new Map([
  ["Runs", (row) => number(row.runs)],
  ["Model calls", (row) => number(row.calls)],
  ["Tokens in", (row) => number(row.input_tokens)],
  ["Tokens out", (row) => number(row.output_tokens)],
  ["Cost", cost],
]);

export function usageTable(narrow) {
  const search = h("input", { type: "search", oninput: () => draw((limit = PAGE)) });
  const [first, body, extent] = [
    h("th", { scope: "col" }),
    h("tbody"),
    h("small", { class: "muted", role: "status" }),
  ];
  const head = [...COLUMNS.keys()].map((title) => h("th", { scope: "col" }, title));
  const table = h("table", { class: "spend" }, h("thead", null, h("tr", null, first, head)), body);
  const more = button("Show more", showMore, "quiet");
  let report;
  let limit = PAGE;

  function showMore() {
    const last = body.lastChild;
    draw((limit += 4 * PAGE));
    last.nextSibling.querySelector("button")?.focus({ preventScroll: true });
  }

  function create(row) {
    const [{ by }, name] = [report, row[report.by]];
    const plain =
      by === "day" ? dayName(name, { weekday: "short", year: "numeric" }) : name === null && nameOf(name);
    const only = h(
      "button",
      { type: "button", title: `Show only this ${by}`, onclick: () => narrow(by, name) },
      name,
    );
    const cells = [...COLUMNS.keys()].map((title) => h("td", { "data-label": title }));
    return h("tr", null, h("th", { scope: "row" }, plain || only), cells);
  }

  function fill(line, row) {
    [...COLUMNS.values()].forEach((text, place) => setText(line.cells[place + 1], text(row)));
  }

  function draw() {
    const { by, rows } = report;
    const wanted = search.value.trim().toLowerCase();
    const found = rows.filter((row) => nameOf(row[by]).toLowerCase().includes(wanted));
    const shown = by === "day" ? found : found.slice(0, limit);
    patch(body, shown, (row) => `${by} ${JSON.stringify(row[by])}`, create, fill);
    setText(first, by[0].toUpperCase() + by.slice(1));
    table.ariaLabel = `Usage by ${by}`;
    search.ariaLabel = search.placeholder = by === "agent" ? "Find an agent" : `Find a ${by}`;
    search.hidden = by === "day" || (rows.length <= 10 && !search.value);
    more.hidden = shown.length === found.length;
    const part = !more.hidden && `The first ${number(shown.length)} of ${number(found.length)}.`;
    morph(extent, found.length ? part : `No ${by} has that in its name.`);
  }

  function update(loaded) {
    if (loaded.by !== report?.by) [search.value, limit] = ["", PAGE];
    draw((report = loaded));
  }

  return {
    element: h("section", { class: "card stack" }, search, table, h("div", { class: "row" }, extent, more)),
    update,
  };
}
