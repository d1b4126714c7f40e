import * as api from "../lib/api.js";
import { h, reconcile, redraw } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { empty, notice } from "../lib/widgets.js";
import { serverCard } from "./servers.js";
import { statsTable } from "./stats.js";

const PERIODS = [
  [1, "Last hour"],
  [24, "Last 24 hours"],
  [168, "Last 7 days"],
];

function explain(area) {
  const refusal = (error) => empty("lock", "For admins", error.message);
  return (error) =>
    redraw(area, error.message, () => (error.status === 403 ? refusal(error) : notice("bad", error.message)));
}

export function toolsView({ signal }) {
  const stats = h("div", { class: "card" }, h("p", { class: "muted" }, "Loading…"));
  const servers = h("div", { class: "stack" });
  const options = PERIODS.map(([value, label]) => h("option", { value, selected: value === 24 }, label));
  const period = h("select", { "aria-label": "Period", onchange: () => refreshStats() }, options);

  async function loadStats() {
    const hours = Number(period.value);
    const buckets = await api.get("tool-stats", { hours });
    const nothing = () =>
      empty(
        "tools",
        "No tool calls in this period",
        "Success rates and latency appear once an agent calls a tool.",
      );
    redraw(stats, [buckets, hours, new Date().getHours()], () =>
      buckets.length ? statsTable(buckets, hours) : nothing(),
    );
  }

  async function loadServers() {
    const found = await api.get("mcp-servers");
    const advice = "Add one under mcpServers in the project file, and it is started and watched for you.";
    const none = {
      key: "",
      build: () => h("div", { class: "card" }, empty("tools", "No MCP servers", advice)),
    };
    const rows = found.map((one) => ({
      key: one.name,
      version: one,
      build: (old) => serverCard(one, old, refreshServers),
    }));
    reconcile(servers, rows.length ? rows : [none]);
  }

  const refreshStats = poll(loadStats, { seconds: 10, signal, onError: explain(stats) });
  const refreshServers = poll(loadServers, { seconds: 3, signal, onError: explain(servers) });
  return h(
    "div",
    { class: "page" },
    h("header", { class: "row" }, h("h1", null, "Tools"), period),
    stats,
    h("h2", null, "MCP servers"),
    servers,
  );
}
