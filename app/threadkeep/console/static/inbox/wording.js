// What the record of an approval means, in the words of someone who only decides.

import { clipped, moment } from "../lib/format.js";
import { compact, isObject, revealed } from "../lib/json.js";

const COMPARISON = /^\s*([\w.-]+)\s*(>=|<=|==|!=|>|<|not\s+in\b|in\b)\s*(.+)$/s;
const RELATIONS = {
  ">": "above",
  ">=": "at least",
  "<": "below",
  "<=": "at most",
  "==": "equal to",
  "!=": "anything but",
  in: "one of",
};

function ruleText(rule, args) {
  const [, path, symbol, wanted] = COMPARISON.exec(rule) ?? [];
  if (!path) return rule;
  const value = path.split(".").reduce((inner, name) => inner?.[name], args);
  const found = value === undefined ? "none" : clipped(compact(value), 80);
  return `Approval is needed when ${path} is ${RELATIONS[symbol] ?? "none of"} ${wanted}. The agent gave ${found}.`;
}

function reasonText({ type, text, so_far, started_at }, args) {
  if (type === "rule") return ruleText(text, args);
  if (so_far != null) return `${text} The total so far is ${so_far}.`;
  const when = started_at ? `on ${moment(started_at)}` : "earlier";
  if (type === "repeat")
    return `The very same call already ran in this conversation, ${when}. This would run it again.`;
  return type === "unique" ? text.replace(/, at [^,]*$/, `, ${when}.`) : text;
}

/** Each `{text, isWarning}`, warnings first. */
export function whyItAsks({ reasons, problem, args }) {
  const given = Array.isArray(reasons)
    ? reasons.filter((one) => isObject(one) && typeof one.text === "string")
    : [];
  // For other clients, `problem` ends with the reasons that are warnings.
  const own = given.reduce((rest, { text }) => rest.replace(text, ""), String(problem ?? "")).trim();
  const told = given.map((one) => ({
    text: revealed(reasonText(one, args)),
    isWarning: one.type !== "rule",
  }));
  const all = own ? [{ text: revealed(own), isWarning: true }, ...told] : told;
  return all.sort((one, other) => other.isWarning - one.isWarning);
}

const DECISIONS = new Map([
  ["approve", "approved"],
  ["edit", "edited"],
  ["reject", "rejected"],
  ["respond", "responded"],
  ["retry", "run again"],
  ["skip", "skipped"],
  ["decline", "declined"],
]);
const CLOSED = new Map([
  ["pending", ["waiting", "warn", ""]],
  ["expired", ["expired", "warn", "Nobody decided in time."]],
  ["superseded", ["no longer needed", "", "The conversation moved on before anyone decided."]],
  ["withdrawn", ["withdrawn", "", "The agent stopped asking."]],
  ["deleted", ["deleted", "", "Its conversation was deleted."]],
]);
const NEVER_RAN = ["refused", "not_run", "unknown_tool", "withdrawn"];

/** Returns `{word, tone, remark}`. Only a call that ran and succeeded is green. */
export function verdictOf({ status, decision, result }) {
  if (status !== "decided") {
    const [word, tone, remark] = CLOSED.get(status);
    return { word, tone, remark };
  }
  const word = DECISIONS.get(decision?.type ?? decision?.action) ?? "answered";
  const { outcome, content = "" } = result ?? {};
  if (word === "rejected" || word === "declined")
    return { word, tone: "bad", remark: String(decision.message ?? "") };
  if (!outcome || !["approved", "edited", "run again"].includes(word))
    return { word, tone: "", remark: content ?? "" };
  // The tool's own words come after a note to the model about the edit.
  const said = (content ?? "").replace(/^\[A reviewer changed the arguments [^\n]*\]\n/, "");
  if (outcome === "ok") return { word, tone: "good", remark: said };
  if (outcome === "started") return { word, tone: "busy", remark: "Running…" };
  if (outcome === "paused")
    return { word, tone: "warn", remark: "It started, and has a question of its own." };
  if (outcome === "asked_again" && said.startsWith("The edited arguments were refused")) {
    return { word: "edit refused", tone: "bad", remark: `Nothing ran. ${said}` };
  }
  if (outcome === "asked_again") return { word: "asked again", tone: "warn", remark: `Nothing ran. ${said}` };
  if (NEVER_RAN.includes(outcome)) return { word: `${word}, but not run`, tone: "bad", remark: said };
  const isUnclear = ["unknown", "timed_out", "bad_output"].includes(outcome);
  return { word: `${word}, ${isUnclear ? "outcome unclear" : "but failed"}`, tone: "bad", remark: said };
}

/** Whether more may yet be recorded of it. */
export function isUnsettled({ status, value, result }) {
  const isOurs = ["tool_approval", "outcome_unknown"].includes(value?.type);
  return (
    status === "pending" ||
    (status === "decided" && isOurs && ["started", "paused", undefined].includes(result?.outcome))
  );
}

/** Why an answer wasn't taken, and what to do. */
export function refusalText({ status, message, details }) {
  if (status === 0 || status >= 500) {
    return "No reply came, so your decision may not have arrived. If this stays open, send it again: it can't count twice.";
  }
  if (status === 401) return "Your sign-in had expired, so nothing was decided. Please decide again.";
  if (status === 404)
    return "Nothing was decided: the conversation was deleted, or is no longer open to you.";
  if (status === 409 && details.status === "decided") {
    return `This was already decided${details.decided_by ? ` by ${details.decided_by}` : ""}, so your answer wasn't used.`;
  }
  if (status === 409 && CLOSED.has(details.status))
    return `Your answer wasn't used. ${CLOSED.get(details.status)[2]}`;
  if (status === 409 && /^(Approval \d+|Thread \S+) (is not|has no)/.test(message)) {
    return "This request was closed or replaced by a newer one, so your answer wasn't used.";
  }
  if (status === 422) {
    const cause = message
      .replace(/^.*?which is still pending: /, "")
      .replace(/^(edited_action\.args|content)(\.|: )/, "");
    return `That wasn't accepted, so nothing was decided. ${cause}`;
  }
  return status ? `Nothing was decided. ${message}` : message;
}
