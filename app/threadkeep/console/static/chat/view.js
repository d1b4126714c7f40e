import { approvalRows } from "../inbox/card.js";
import * as api from "../lib/api.js";
import { h, reconcile, show } from "../lib/dom.js";
import { empty, labelled } from "../lib/widgets.js";
import { titleFrom } from "../threads/list.js";
import { LiveThread, startRun } from "../threads/live.js";
import { workspace } from "../threads/workspace.js";
import { composer } from "./composer.js";
import { restRow } from "./rest.js";
import { readingArea } from "./scrolling.js";
import { drawTranscript } from "./transcript.js";

const LAST_AGENT = "threadkeep.agent";

export const chatView = (context) => (context.place ? openThread(context) : newThread(context));

function newThread({ agents, signal }) {
  const shell = { view: "chat", live: null, title: "New thread", signal };
  if (!agents.length) {
    const advice = "Add one under agents or graphs in the project file, or ask for a key that may use one.";
    return workspace({ ...shell, content: empty("chat", "No agent to talk to", advice) });
  }
  const options = agents.map(({ assistant_id, name }) =>
    h("option", { value: assistant_id, selected: assistant_id === localStorage.getItem(LAST_AGENT) }, name),
  );
  const picker = h("select", { onchange }, options);
  const about = h("span");
  const box = composer({ draftKey: "new", isFirst: true, send });

  function onchange() {
    box.startAfresh();
    picked();
  }

  function picked() {
    localStorage.setItem(LAST_AGENT, picker.value);
    show(about, agents[picker.selectedIndex].description ?? "Write below to begin.");
    box.useAgent(picker.value);
  }

  async function send(body, { typed, stepping, id, firstId: thread_id }) {
    // Every try goes to one thread, since a key holds only within its thread.
    await api.post("threads", { thread_id, if_exists: "do_nothing", metadata: { title: titleFrom(typed) } });
    const run = await startRun(thread_id, body, stepping, id);
    location.hash = `#/${stepping ? "inspector" : "chat"}/${thread_id}`;
    return run;
  }

  picked();
  const welcome = h(
    "div",
    { class: "centered" },
    empty("chat", "Start a thread", about),
    labelled("Agent", picker),
  );
  return workspace({ ...shell, content: h("div", { class: "chat" }, welcome, box.element) });
}

function openThread({ place, agents, pending, signal }) {
  const live = new LiveThread(place, signal);
  const log = h("div");
  const questions = h("div");
  const area = readingArea(h("div", { class: "transcript" }, log, questions), log, place, signal);
  const box = composer({ draftKey: place, send, stop: () => live.stop() });
  // A thread that was created through the API may never have run.
  const assistantId = () => live.assistantId ?? agents[0]?.assistant_id;
  let asked = 0;
  let stepped = false;

  async function send(body, { stepping, id }) {
    // A kept draft can be sent before the thread has loaded.
    if (!live.thread) await live.refresh();
    if (!live.thread) throw live.error;
    const run = await live.run({ ...body, assistant_id: body.assistant_id ?? assistantId() }, stepping, id);
    area.follow();
    if (stepping) location.hash = `#/inspector/${place}`;
    return run;
  }

  async function takeBack(run, text) {
    if (await live.takeBack(run)) box.restore(text);
    box.focus();
  }

  /** When its button is gone, focus waits on the conversation. It goes back to Step, but never to Approve. */
  function keepFocus(before) {
    if (!before.isConnected && document.activeElement === document.body) {
      stepped = before.matches("button.step");
      area.scroller.focus({ preventScroll: true });
    }
    if (stepped && document.activeElement === area.scroller) questions.querySelector("button.step")?.focus();
  }

  function draw() {
    const focused = document.activeElement;
    drawTranscript(log, live, takeBack);
    reconcile(questions, [...approvalRows(live), ...restRow(live)]);
    keepFocus(focused);
    if (asked !== live.approvals.length) pending.refresh();
    asked = live.approvals.length;
    box.useAgent(assistantId());
    box.settle(live);
    box.showState({
      running: Boolean(live.activeRun),
      asking: live.approvals.some((one) => !one.live),
      holding: live.holdsMessages,
    });
  }

  return workspace({
    view: "chat",
    live,
    signal,
    draw,
    content: h("div", { class: "chat" }, area.element, box.element),
  });
}
