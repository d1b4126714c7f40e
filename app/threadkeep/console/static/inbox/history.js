// One entry of the audit trail: what was asked, who decided what and when, and what came of it.

import { h, morph } from "../lib/dom.js";
import { clipped, moment } from "../lib/format.js";
import { compact, isObject, pretty, prose } from "../lib/json.js";
import { code, fields } from "../lib/widgets.js";
import { origin, pageOf, verdictBadge } from "./card.js";
import { questionOf } from "./question.js";
import { verdictOf } from "./wording.js";

const label = (text) => h("h3", { class: "label" }, text);

/** What the record holds beyond the question. */
export function outcomeOf(record) {
  const { status, decision, result, value } = record;
  const { word, remark } = verdictOf(record);
  return [
    // Of a known decision, the badge and the arguments say everything.
    status === "decided" && word === "answered" && [label("Answer"), code(pretty(decision))],
    result?.args &&
      pretty(result.args) !== pretty(value?.args) && [label("Arguments that ran"), fields(result.args)],
    remark && [label(result?.args ? "What the call returned" : "Remark"), code(prose(remark))],
  ];
}

function gist({ value }) {
  const about = isObject(value?.args) ? Object.values(value.args) : [value?.message ?? value];
  return clipped(
    about.map((one) => (typeof one === "string" ? compact(one).slice(1, -1) : compact(one))).join(" · "),
    200,
  );
}

/** Returns `{element, update}`, where `update` takes the record. */
export function historyEntry() {
  const element = h("details", { class: "call record" });
  let shown;

  function update(record) {
    const { decided_by, decided_at, created_at, status, result, decision } = record;
    const version = JSON.stringify([status, result]);
    if (version === shown) return;
    shown = version;
    const { title, body } = questionOf(record);
    const when = [decided_by, moment(decided_at ?? created_at)].filter(Boolean).join(" · ");
    const about = gist(decision?.edited_action ? { value: decision.edited_action } : record);
    morph(
      element,
      h(
        "summary",
        null,
        h("span", { class: "preview" }, title, " ", h("span", { class: "muted" }, about)),
        h("small", { class: "muted" }, when),
        verdictBadge(record),
      ),
      h(
        "div",
        { class: "stack" },
        h("small", { class: "muted" }, origin(record), " · ", h("a", { href: pageOf(record) }, "Details")),
        body,
        outcomeOf(record),
      ),
    );
  }

  return { element, update };
}
