import * as api from "../lib/api.js";
import { h, morph, patch } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { empty, notice } from "../lib/widgets.js";
import { serverCard, updateServerCard } from "./servers.js";
import { statsTable } from "./stats.js";

const PERIODS = [
  [1, "Last hour"],
  [24, "Last 24 hours"],
  [168, "Last 7 days"],
];
const NO_CALLS = [
  "No tool calls in this period",
  "Success rates and latency appear once an agent calls a tool.",
];
const NO_SERVERS = [
  "No MCP servers",
  "Add one under mcpServers in the project file, and it is started and watched for you.",
];

/** A failed poll leaves what was shown, below its reason. */
const explain = (area) => (error) =>
  morph(
    area,
    error.status === 403 ? empty("lock", "For admins", error.message) : notice("bad", error.message),
  );

export function toolsView({ signal }) {
  const table = statsTable();
  const [aboutStats, aboutServers] = [h("div", null, h("p", { class: "muted" }, "Loading…")), h("div")];
  const servers = h("div", { class: "stack" });
  const options = PERIODS.map(([value, label]) => h("option", { value, selected: value === 24 }, label));
  const period = h("select", { "aria-label": "Period", onchange: () => refreshStats() }, options);
  table.element.hidden = true;

  async function loadStats() {
    const hours = Number(period.value);
    const buckets = await api.get("tool-stats", { hours });
    morph(aboutStats, !buckets.length && empty("tools", ...NO_CALLS));
    table.element.hidden = !buckets.length;
    if (buckets.length) table.update(buckets, hours);
  }

  async function loadServers() {
    const found = await api.get("mcp-servers");
    morph(aboutServers, !found.length && h("div", { class: "card" }, empty("tools", ...NO_SERVERS)));
    const create = (server) => serverCard(server, refreshServers);
    patch(servers, found, ({ name }) => name, create, updateServerCard);
  }

  const refreshStats = poll(loadStats, { seconds: 10, signal, onError: explain(aboutStats) });
  const refreshServers = poll(loadServers, { seconds: 3, signal, onError: explain(aboutServers) });
  return h(
    "div",
    { class: "page" },
    h("header", { class: "row" }, h("h1", null, "Tools"), period),
    h("div", { class: "card stack" }, aboutStats, table.element),
    h("h2", null, "MCP servers"),
    aboutServers,
    servers,
  );
}
