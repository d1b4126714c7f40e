import * as api from "../lib/api.js";
import { h, morph, setText } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { ask, badge, button, clock, code, notice } from "../lib/widgets.js";

const TONES = { ready: "good", starting: "busy", restarting: "warn", failed: "bad" };

function offerRestart(name, refresh) {
  const warning = h(
    "p",
    null,
    "Calls that it is working on may be lost, with no way to tell whether they took effect.",
  );
  const restart = () => api.post(`mcp-servers/${encodeURIComponent(name)}/restart`).then(refresh);
  ask(`Restart ${name}?`, warning, [["Restart", "danger", restart]]);
}

/** The card's frame, which `updateServerCard` fills. */
export function serverCard({ name, state }, refresh) {
  const part = (kind, content, open) =>
    h("details", { class: `thought ${kind}`, open }, h("summary"), content);
  return h(
    "article",
    { class: "card stack server", "aria-label": name },
    h(
      "header",
      { class: "row" },
      h("h3", { class: "mono" }, name),
      h("span", { class: "state" }),
      h("small", { class: "muted" }),
      state !== "disabled" && button("Restart", () => offerRestart(name, refresh)),
    ),
    h("div", { class: "error" }),
    part("names", h("p", { class: "mono" })),
    part("stderr", code(""), state === "failed"),
  );
}

export function updateServerCard(card, server) {
  const { state, transport, pid, restarts, tools, calls_in_flight, ready_since, stderr } = server;
  const { last_error, last_error_at } = server;
  const facts = [
    transport,
    pid && `pid ${pid}`,
    count(restarts, "restart"),
    calls_in_flight && `${calls_in_flight} in flight`,
  ];
  const since = state === "ready" && ready_since && [" · started ", clock(ready_since)];
  const error = h(
    "span",
    null,
    "Last error",
    last_error_at && [", ", clock(last_error_at)],
    `: ${last_error}`,
  );
  morph(card.querySelector(".state"), badge(state, TONES[state]));
  morph(card.querySelector("small"), facts.filter(Boolean).join(" · "), since);
  morph(card.querySelector(".error"), last_error && notice(state === "ready" ? "" : "bad", error));
  fill(card.querySelector(".names"), count(tools.length, "tool"), tools.join(", "));
  fill(card.querySelector(".stderr"), `stderr, the last ${count(stderr.length, "line")}`, stderr.join("\n"));
}

function fill(details, summary, text) {
  details.hidden = !text;
  setText(details.firstChild, summary);
  setText(details.lastChild, text);
}
