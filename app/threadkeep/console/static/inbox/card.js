// One question, with the ways to answer it.

import * as api from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { attempt, badge, button, clock } from "../lib/widgets.js";
import { questionOf } from "./question.js";

const VERDICTS = new Map([
  ["approve", ["approved", "good"]],
  ["edit", ["edited", "good"]],
  ["reject", ["rejected", "bad"]],
  ["respond", ["responded"]],
  ["retry", ["run again", "warn"]],
  ["skip", ["skipped"]],
  ["decline", ["declined", "bad"]],
]);

export function verdictBadge({ status, decision }) {
  if (status !== "decided") return badge(status, status === "expired" || status === "pending" ? "warn" : "");
  return badge(...(VERDICTS.get(decision?.type ?? decision?.action) ?? ["answered"]));
}

/** A thread's open questions, as rows for `reconcile`. */
export const approvalRows = (live) =>
  live.approvals.map((approval) => ({
    key: `approval ${approval.approval_id}`,
    build: () => approvalCard(approval, { onAnswered: () => live.refresh() }).element,
  }));

export function origin({ graph_id, requested_by, created_at, thread_id }, linked) {
  const asked = [graph_id, requested_by && ` for ${requested_by}`, " · ", clock(created_at)];
  return [asked, linked && [" · ", h("a", { href: `#/chat/${thread_id}` }, "Open thread")]];
}

function terms({ required_role, not_requester, live }) {
  const all = [
    required_role && `Needs the role ${required_role}.`,
    not_requester && "The requester can't decide this.",
    live && "A running tool is waiting.",
  ];
  return all.filter(Boolean).join(" ");
}

/** Returns `{element, close}`. `close` takes the approval's final record and shows it in place of the buttons. */
export function approvalCard(approval, { linked = false, onAnswered }) {
  const { kind, title, body, choices } = questionOf(approval);
  const controls = h("div");
  const problems = h("div");
  const left = approval.expires_at && badge(clock(approval.expires_at, "left"), "warn");
  const element = h(
    "article",
    { class: "card stack approval", tabindex: -1, "aria-label": kind },
    h(
      "header",
      { class: "row" },
      h("span", { class: "label" }, kind),
      h("small", { class: "muted" }, origin(approval, linked)),
      left,
    ),
    h("h2", null, title),
    body,
    terms(approval) && h("small", { class: "muted" }, terms(approval)),
    controls,
    problems,
  );

  const send = (read) =>
    attempt(element, problems, async () => {
      await api.answer(approval, read());
      await onAnswered();
    });

  function offer() {
    // The second click of a double click may land on the next question.
    const choose = (choice) => (event) =>
      event.detail < 2 && (choice.form ? open(choice) : send(() => choice.value));
    show(
      controls,
      h(
        "div",
        { class: "actions" },
        choices.map((one) => button(one.label, choose(one), one.style)),
      ),
    );
  }

  function back() {
    offer();
    show(problems);
    element.focus();
  }

  function open(choice) {
    const form = choice.form();
    const onsubmit = (event) => {
      event.preventDefault();
      send(form.read);
    };
    const onkeydown = (event) => event.key === "Escape" && back();
    const buttons = h(
      "div",
      { class: "actions" },
      h("button", { class: "primary" }, choice.submit),
      button("Back", back),
    );
    show(controls, h("form", { class: "stack", onsubmit, onkeydown }, form.element, buttons));
    controls.querySelector("textarea, input, select, button").focus();
    controls.scrollIntoView({ block: "nearest" });
  }

  function close(record) {
    const hadFocus = element.contains(document.activeElement);
    const by = record.decided_by && `by ${record.decided_by}`;
    show(
      controls,
      h(
        "div",
        { class: "row verdict", role: "status" },
        verdictBadge(record),
        h("span", { class: "muted" }, by),
      ),
    );
    element.classList.add("closed");
    if (left) left.remove();
    if (hadFocus) element.focus();
  }

  offer();
  return { element, close };
}
