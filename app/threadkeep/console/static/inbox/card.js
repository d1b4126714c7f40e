// One question, with the ways to answer it, and then with what came of it.

import * as api from "../lib/api.js";
import { h, morph, show } from "../lib/dom.js";
import { prose } from "../lib/json.js";
import { attempt, badge, button, clock, toast } from "../lib/widgets.js";
import { questionOf } from "./question.js";
import { steady } from "./steady.js";
import { refusalText, verdictOf } from "./wording.js";

export function verdictBadge(record) {
  const { word, tone } = verdictOf(record);
  return badge(word, tone);
}

/** A thread's open questions, as rows for `reconcile`. */
export const approvalRows = (live) =>
  live.approvals.map((approval) => ({
    key: `approval ${approval.approval_id}`,
    build: () => approvalCard(approval, { onAnswered: () => live.refresh() }).element,
  }));

export const origin = ({ graph_id, requested_by, created_at }) => [
  graph_id,
  requested_by && ` for ${requested_by}`,
  " · ",
  clock(created_at),
];

export const pageOf = ({ approval_id }) => `#/approvals/${approval_id}`;

function leadUp({ lead_up, requested_by }) {
  if (!lead_up?.length) return null;
  const rows = lead_up.map(({ role, text }) => [
    h("dt", null, role === "user" ? (requested_by ?? "User") : "Agent"),
    h("dd", null, prose(text)),
  ]);
  return h("dl", { class: "lead-up", "aria-label": "What led to this" }, rows);
}

/** It would send the form that it has just opened, or press the button that focus returns to after sign-in. */
function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}

/**
 * `approval` is an entry with `include=access`. Returns `{element, update}`, where `update` takes a newer entry.
 * A card that is `listed` links to its own page, and keeps its height when it closes, so that those below stay put.
 */
export function approvalCard(approval, { listed = false, onAnswered }) {
  const { kind, title, body, choices } = questionOf(approval);
  const asked = h("div", { class: "stack" }, body);
  const controls = h("div");
  const problems = h("div");
  const left = approval.expires_at && badge(clock(approval.expires_at, "left"), "warn");
  const who = h(
    "small",
    { class: "muted" },
    approval.deciders,
    approval.live && " A running tool is waiting.",
  );
  const element = h(
    "article",
    { class: "card stack approval", tabindex: -1, "aria-label": kind, onkeydown: ignoreHeldEnter },
    h(
      "header",
      null,
      h("span", { class: "label" }, kind),
      h("small", { class: "muted" }, origin(approval)),
      left,
    ),
    h(
      "div",
      { class: "row heading" },
      h("h2", null, title),
      listed && h("a", { href: pageOf(approval) }, "Details"),
    ),
    leadUp(approval),
    asked,
    who,
    controls,
    problems,
  );
  let shown = null;

  const send = (read) =>
    attempt(element, problems, async () => {
      try {
        await api.answer(approval, read());
      } catch (error) {
        if (![404, 409].includes(error.status)) throw new Error(refusalText(error));
        // The card is about to close, or to go.
        toast(refusalText(error));
      }
      await onAnswered();
    });

  function offer() {
    const choose = (choice) => (event) =>
      // The second click of a double click is no decision of its own.
      event.detail < 2 && (choice.form ? open(choice) : send(() => choice.value));
    const buttons = choices.map((one) => steady(button(one.label, choose(one), one.style)));
    show(controls, h("div", { class: "actions" }, buttons));
  }

  function back() {
    offer();
    show(problems);
    element.focus({ preventScroll: true });
  }

  function open(choice) {
    const form = choice.form();
    const onsubmit = (event) => {
      event.preventDefault();
      send(form.read);
    };
    const onkeydown = (event) => event.key === "Escape" && back();
    const submit = steady(h("button", { class: "primary" }, choice.submit));
    const buttons = h("div", { class: "actions" }, submit, button("Back", back));
    show(controls, h("form", { class: "stack", onsubmit, onkeydown }, form.element, buttons));
    controls.querySelector("textarea, input, select, button").focus();
    controls.scrollIntoView({ block: "nearest" });
  }

  function close(record) {
    const { remark } = verdictOf(record);
    const by = record.decided_by && h("span", { class: "muted by" }, `by ${record.decided_by}`);
    if (!element.classList.contains("closed")) {
      show(controls, h("div", { class: "verdict", role: "status" }));
      show(problems);
      element.classList.add("closed");
      left?.remove();
    }
    morph(asked, questionOf(record).body);
    const said = remark && h("span", { class: "remark" }, prose(remark));
    morph(controls.firstChild, verdictBadge(record), by, said);
  }

  function update(record) {
    const version = JSON.stringify([record.status, record.may_decide, record.result]);
    if (version === shown) return;
    const hadFocus = controls.contains(document.activeElement);
    if (listed && element.offsetHeight) element.style.height = `${element.getBoundingClientRect().height}px`;
    shown = version;
    if (record.status !== "pending") close(record);
    else if (record.may_decide) offer();
    else show(controls, h("p", { class: "verdict muted" }, "You can't decide this one."));
    if (record.status === "pending") element.style.height = "";
    if (hadFocus) element.focus({ preventScroll: true });
  }

  update(approval);
  return { element, update };
}
