// One step: what it changed, what the model was sent, and the state that it left.

import { h, morph, setText, show } from "../lib/dom.js";
import { count, moment, number } from "../lib/format.js";
import { compact, pretty } from "../lib/json.js";
import { callsOf, isMessage, messagesIn, roleOf, textOf } from "../lib/messages.js";
import { badge, button, code, notice } from "../lib/widgets.js";
import { changes } from "./diff.js";
import { offerFork } from "./fork.js";
import { noteOf, requestFor } from "./sent.js";

const NO_PROMPT = "None is on record. With auth on, an agent records it only with show_prompt: true.";
const SENT = "Sent to the model";
const TABS = new Map([
  ["Changes", changeList],
  [SENT, (shown) => repliesIn(shown).map((reply) => request(reply, shown.after))],
  ["State", ({ after }) => code(pretty(after))],
]);

export function stepDetail(live, history) {
  const [heading, body, problems] = [h("h2"), h("div", { class: "stack" }), h("div")];
  const tabs = new Map([...TABS.keys()].map((name) => [name, button(name, () => draw((tab = name)))]));
  const fork = button("Fork from here", async () => {
    await loading;
    if (shown?.step.id === wanted?.id) offerFork(shown.step, shown.after, live);
  });
  const header = h(
    "header",
    { class: "row" },
    heading,
    h("div", { class: "tabs" }, [...tabs.values()]),
    fork,
  );
  const element = h(
    "section",
    { class: "card stack detail", "aria-label": "Chosen step", hidden: true },
    problems,
    header,
    body,
  );
  // Kept from step to step, so that one can walk the timeline and compare.
  let tab = "Changes";
  let [wanted, shown, loading] = [null, null, null];

  function choose(step) {
    if (step?.id === wanted?.id) return;
    wanted = step;
    if (step) reload();
    else element.hidden = true;
  }

  const reload = () => (loading ??= load().finally(() => (loading = null)));

  /** One request at a time: someone who holds an arrow down passes most steps by. */
  async function load() {
    body.ariaBusy = "true";
    try {
      while (wanted && wanted.id !== shown?.step.id) {
        const step = wanted;
        shown = { step, ...(await history.valuesAround(step, live.state)) };
      }
      show(problems);
      draw();
    } catch (error) {
      const text = h("span", null, `This step couldn't be loaded. ${error.message}`);
      show(problems, notice("bad", text, button("Try again", reload)));
    }
    header.hidden = body.hidden = problems.hasChildNodes();
    element.hidden = !wanted;
    body.ariaBusy = null;
  }

  function draw() {
    const { step } = shown;
    tabs.get(SENT).hidden = repliesIn(shown).length === 0;
    const open = tabs.get(tab).hidden ? "Changes" : tab;
    for (const [name, one] of tabs) one.ariaPressed = String(name === open);
    setText(heading, `Step ${step.number}: ${step.title}`);
    heading.title = moment(step.created_at);
    morph(body, TABS.get(open)(shown));
  }

  return { element, choose };
}

function repliesIn({ before, after }) {
  const old = new Set(messagesIn(before).map(({ id }) => id));
  return messagesIn(after).filter((message) => !old.has(message.id) && noteOf(message));
}

function asText(message) {
  const calls = callsOf(message).map(({ name, args }) => `${name}(${compact(args)})`);
  return [textOf(message), ...calls].filter(Boolean).join("\n");
}

const turn = (role, text) => h("div", { class: "turn" }, badge(role), h("p", null, text));

function changeList({ before, after }) {
  const side = (kind, value) =>
    value !== undefined &&
    h(
      "div",
      { class: `side ${kind}` },
      isMessage(value) ? turn(roleOf(value), asText(value)) : h("p", { class: "mono" }, pretty(value)),
    );
  const found = changes(before, after).map((change) => {
    const verb = change.before === undefined ? "added" : change.after === undefined ? "removed" : "changed";
    const heading = h(
      "h3",
      null,
      h("span", { class: "mono" }, change.path || "state"),
      " ",
      h("span", { class: "muted" }, verb),
    );
    return h("div", { class: "change" }, heading, side("before", change.before), side("after", change.after));
  });
  return found.length ? found : h("p", { class: "muted" }, "This step changed nothing.");
}

function request(reply, values) {
  const { system, summary, added, tools, messages, leftOut, cutTo, tokens } = requestFor(
    reply,
    messagesIn(values),
  );
  const usage = reply.usage_metadata;
  const size = usage
    ? `${count(usage.input_tokens, "token")} in and ${number(usage.output_tokens)} out, as the provider counted.`
    : `About ${count(tokens ?? 0, "token")}, as estimated.`;
  return [
    h("p", { class: "muted" }, size, leftOut > 0 && ` Left out: ${count(leftOut, "older message")}.`),
    cutTo && notice("warn", `Long messages were cut to about ${count(cutTo, "token")}. They are whole here.`),
    turn("system", system ?? h("span", { class: "muted" }, NO_PROMPT)),
    summary && turn("summary", summary),
    messages.map((message) => turn(roleOf(message), asText(message))),
    added && turn("note", added),
    turn("may call", tools.join(", ") || "No tools"),
  ];
}
