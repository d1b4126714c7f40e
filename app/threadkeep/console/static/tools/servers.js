import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { ask, badge, button, clock, code, notice } from "../lib/widgets.js";

const TONES = { ready: "good", starting: "busy", restarting: "warn", failed: "bad" };

function offerRestart({ name }, refresh) {
  const warning = h("p", null, "Calls that are in flight may be lost, and their outcome unknown.");
  const restart = () => api.post(`mcp-servers/${encodeURIComponent(name)}/restart`).then(refresh);
  ask(`Restart ${name}?`, warning, [["Restart", "danger", restart]]);
}

/** `old` is the card that this one replaces. Its open parts stay open. */
export function serverCard(server, old, refresh) {
  const {
    name,
    state,
    transport,
    pid,
    restarts,
    tools,
    calls_in_flight,
    ready_since,
    last_error,
    last_error_at,
    stderr,
  } = server;
  const part = (kind, summary, content, open) =>
    h(
      "details",
      { class: `thought ${kind}`, open: old?.querySelector(`.${kind}`)?.open ?? open },
      h("summary", null, summary),
      content,
    );
  const facts = [
    transport,
    pid && `pid ${pid}`,
    count(restarts, "restart"),
    calls_in_flight && `${calls_in_flight} in flight`,
  ];
  const since = state === "ready" && ready_since && [" · started ", clock(ready_since)];
  return h(
    "article",
    { class: "card stack server", "aria-label": name },
    h(
      "header",
      { class: "row" },
      h("h3", { class: "mono" }, name),
      badge(state, TONES[state]),
      h("small", { class: "muted" }, facts.filter(Boolean).join(" · "), since),
      state !== "disabled" && button("Restart", () => offerRestart(server, refresh)),
    ),
    last_error &&
      notice(
        state === "ready" ? "" : "bad",
        h("span", null, "Last error", last_error_at && [", ", clock(last_error_at)], `: ${last_error}`),
      ),
    tools.length > 0 &&
      part("names", count(tools.length, "tool"), h("p", { class: "mono" }, tools.join(", "))),
    stderr.length > 0 &&
      part(
        "stderr",
        `stderr, the last ${count(stderr.length, "line")}`,
        code(stderr.join("\n")),
        state === "failed",
      ),
  );
}
