// What each kind of interrupt shows, and which answers it offers.
//
// A choice has a `label`, and either the `value` that it sends at once, or a `form` that returns
// `{element, read}` for the value.

import { h } from "../lib/dom.js";
import { isObject, parseTyped, pretty, prose, revealed } from "../lib/json.js";
import { code, fields, jsonEditor, labelled, link, notice, textarea } from "../lib/widgets.js";
import { schemaForm } from "./schema-form.js";
import { whyItAsks } from "./wording.js";

const REVIEW = ["approve", "edit", "reject", "respond"];

const toolName = (name) => h("span", { class: "mono" }, revealed(String(name)));
const part = (title, content) => [h("h3", { class: "label" }, title), content];

/** Returns `{kind, title, body, choices}`. */
export function questionOf({ value, response_schema: schema, decision }) {
  try {
    return knownKind(value, schema, decision) ?? anyValue(value, schema);
  } catch {
    // Any graph can ask anything. A value that only looks like a known kind must not take the inbox down.
    return anyValue(value, schema);
  }
}

function knownKind(value, schema, decision) {
  if (value?.type === "tool_approval") return toolApproval(value, schema, decision);
  if (value?.type === "outcome_unknown") return outcomeUnknown(value);
  if (value?.type === "mcp_elicitation") return elicitation(value, schema);
  return Array.isArray(value?.action_requests) && Array.isArray(value.review_configs)
    ? batch(value, decision)
    : null;
}

function messageForm(type, label, required) {
  const text = textarea("", { required, rows: 2 });
  return {
    element: labelled(label, text),
    read: () => ({ type, ...(text.value && { message: text.value }) }),
  };
}

function editForm(name, args) {
  const text = jsonEditor(pretty(args));
  const read = () => ({ type: "edit", edited_action: { name, args: parseTyped(text.value) } });
  return { element: labelled("Arguments, as JSON", text), read };
}

function reviewChoices({ name, args }, allowed) {
  const choices = {
    approve: { label: "Approve", style: "primary", value: { type: "approve" } },
    edit: { label: "Edit", submit: "Run with these arguments", form: () => editForm(name, args) },
    reject: {
      label: "Reject",
      submit: "Reject the call",
      form: () => messageForm("reject", "Reason (optional)"),
    },
    respond: {
      label: "Respond",
      submit: "Send as the result",
      form: () => messageForm("respond", "What to tell the agent instead. The call won't run.", true),
    },
  };
  return REVIEW.filter((type) => allowed.includes(type)).map((type) => choices[type]);
}

/** After an edit these are the new arguments, each with the one that it replaced struck out beside it. */
function argumentsOf(asked, decision) {
  const edited = decision?.type === "edit" && decision.edited_action?.args;
  if (!isObject(edited) || !isObject(asked)) return fields(asked);
  const rows = Object.keys({ ...asked, ...edited }).map((name) => {
    const [was, is] = [asked, edited].map((args) => Object.hasOwn(args, name) && pretty(args[name]));
    const shown =
      was === is ? is : [is && h("ins", null, is), " ", was && h("del", { title: "Before the edit" }, was)];
    return [h("dt", null, revealed(name)), h("dd", null, shown)];
  });
  return h("dl", { class: "fields" }, rows);
}

function reasonsOf(value) {
  const reasons = whyItAsks(value).map(({ text, isWarning }) =>
    h("li", { class: isWarning && "notice warn" }, text),
  );
  return reasons.length > 0 && h("ul", { class: "reasons", "aria-label": "Why this asks" }, reasons);
}

function toolApproval(value, schema, decision) {
  const branches = [schema, ...(schema?.oneOf ?? schema?.anyOf ?? [])].map((one) => one?.properties?.type);
  const allowed = branches.flatMap((type) => type?.enum ?? type?.const ?? []);
  return {
    kind: "Approval",
    title: ["Run ", toolName(value.name), "?"],
    body: [
      argumentsOf(value.args, decision),
      reasonsOf(value),
      value.facts != null && part("Facts that this rests on", fields(value.facts)),
    ],
    choices: reviewChoices(value, allowed.length ? allowed : REVIEW),
  };
}

function outcomeUnknown({ name, args, starts, idempotency_key }) {
  const advice =
    "It started and never reported back, so it may have happened. Find out before you run it again.";
  return {
    kind: "Outcome unknown",
    title: ["Did ", toolName(name), " happen?"],
    body: [
      notice("warn", advice),
      args && fields(args),
      part("To look it up", fields({ idempotency_key, starts })),
    ],
    choices: [
      { label: "Run it again", value: { type: "retry" } },
      {
        label: "It happened",
        submit: "Send as the result",
        form: () => messageForm("respond", "The result to tell the agent", true),
      },
      { label: "Skip", value: { type: "skip" } },
    ],
  };
}

function elicitation({ server, message, url }, schema) {
  const wanted = schema?.anyOf?.[0];
  const form = () => {
    const { element, read } = schemaForm(wanted);
    return { element, read: () => ({ action: "accept", content: read() }) };
  };
  return {
    kind: "Question",
    title: ["The MCP server ", toolName(server), " asks"],
    body: [
      message && h("p", { class: "asked" }, prose(message)),
      url && h("p", null, link(url, revealed(String(url)))),
    ],
    choices: [
      wanted
        ? { label: "Answer", style: "primary", submit: "Send the answer", form }
        : { label: "Accept", style: "primary", value: { action: "accept" } },
      { label: "Decline", value: { action: "decline" } },
    ],
  };
}

/** LangChain's older form: several calls, with one decision for each in one answer. */
function batch({ action_requests: actions, review_configs: reviews }, decision) {
  const allowed = actions.map((_, index) => reviews[index]?.allowed_decisions ?? REVIEW);
  const all = (type, label, style) =>
    allowed.every((types) => types.includes(type)) && {
      label,
      style,
      value: { decisions: actions.map(() => ({ type })) },
    };

  function form() {
    const pickers = actions.map((action, index) => decisionPicker(action, allowed[index]));
    return {
      element: pickers.map((one) => one.element),
      read: () => ({ decisions: pickers.map((one) => one.read()) }),
    };
  }

  return {
    kind: "Approval",
    title: ["Run ", actions.map((action, index) => [index > 0 && ", ", toolName(action?.name)]), "?"],
    body: actions.map((action, index) => [
      h("h3", null, toolName(action?.name)),
      argumentsOf(action?.args, decision?.decisions?.[index]),
    ]),
    choices: [
      all("approve", "Approve all", "primary"),
      { label: "Decide each", submit: "Send the decisions", form },
      all("reject", "Reject all"),
    ].filter(Boolean),
  };
}

function decisionPicker(action, allowed) {
  const choices = reviewChoices(action, allowed);
  const details = h("div");
  const picker = h(
    "select",
    { onchange: pick },
    choices.map(({ label }) => h("option", null, label)),
  );
  let form;

  function pick() {
    form = choices[picker.selectedIndex].form?.();
    details.replaceChildren(form?.element ?? "");
  }

  pick();
  const read = () => (form ? form.read() : choices[picker.selectedIndex].value);
  return { element: [labelled(toolName(action.name), picker), details], read };
}

function anyValue(value, schema) {
  const body =
    typeof value === "string"
      ? h("p", { class: "asked" }, prose(value))
      : isObject(value)
        ? fields(value)
        : code(pretty(value));
  const yesOrNo = [
    { label: "Yes", style: "primary", value: true },
    { label: "No", value: false },
  ];
  const typed = [
    { label: "Answer", style: "primary", submit: "Send the answer", form: () => schemaForm(schema) },
  ];
  return {
    kind: "Question",
    title: "The agent asks",
    body,
    choices: schema?.type === "boolean" ? yesOrNo : typed,
  };
}
