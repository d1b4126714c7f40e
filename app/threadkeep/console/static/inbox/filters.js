// The search and filters above Waiting and History. They are kept in the address, so a reload or a link keeps them.

import { h } from "../lib/dom.js";
import { labelled, select } from "../lib/widgets.js";

const TYPING_MS = 250;
const STATUSES = [
  ["", "Any"],
  ["decided", "Decided"],
  ["pending", "Waiting"],
  ["expired", "Expired"],
  ["superseded", "No longer needed"],
  ["withdrawn", "Withdrawn"],
];

export const inAddress = () => Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, "")));

export function keepInAddress(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  history.replaceState(null, "", `${location.hash.split("?")[0]}${query && `?${query}`}`);
}

/** The start of a day in the reader's own time zone. */
function midnight(day, later = 0) {
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + later);
  return time.toJSON();
}

/** Returns `{element, values, query}`: `values()` as they are typed, and `query()` as the API takes them. */
export function filterForm({ past, agents, signal, onChange }) {
  const text = (name, more) => h("input", { name, autocomplete: "off", autocapitalize: "off", ...more });
  const orders = [
    past ? ["", "Newest first"] : ["", "Oldest first"],
    past ? ["oldest", "Oldest first"] : ["newest", "Newest first"],
  ];
  const graphs = [...new Set(agents.map((one) => one.graph_id))].map((value) => h("option", { value }));
  const whose = [
    ["", "All that I can see"],
    ["true", "Those I can decide"],
  ];
  const more = [
    past
      ? labelled("Status", select(STATUSES, { name: "status" }))
      : labelled("Show", select(whose, { name: "decidable" })),
    labelled("Order", select(orders, { name: "order" })),
    labelled("Agent", text("graph_id", { list: "graphs" })),
    labelled("Requested by", text("requested_by")),
    past && labelled("Decided by", text("decided_by")),
    labelled("Asked from", text("from", { type: "date" })),
    labelled("Asked up to", text("to", { type: "date" })),
  ];
  const details = h("details", null, h("summary", null, "Filters"), h("div", { class: "grid" }, more));
  const search = text("q", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search an order, amount or tool",
  });
  const onsubmit = (event) => event.preventDefault();
  const element = h(
    "form",
    { class: "filters", role: "search", oninput, onsubmit },
    search,
    details,
    h("datalist", { id: "graphs" }, graphs),
  );
  const values = () =>
    Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, value.trim()]));
  let timer;

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || onChange(), TYPING_MS);
  }

  function query() {
    const { from, to, status, order, ...rest } = values();
    return {
      ...rest,
      status: past ? status || "all" : "pending",
      order: order || (past ? "newest" : "oldest"),
      since: from && midnight(from),
      until: to && midnight(to, 1),
    };
  }

  const given = inAddress();
  for (const control of element.elements) if (given[control.name]) control.value = given[control.name];
  details.open = Object.entries(values()).some(([name, value]) => value && name !== "q");
  return { element, values, query };
}
