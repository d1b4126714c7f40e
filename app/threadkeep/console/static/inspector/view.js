import { approvalRows } from "../inbox/card.js";
import * as api from "../lib/api.js";
import { h, reconcile, redraw, show } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { attempt, badge, button, empty, notice } from "../lib/widgets.js";
import { LiveThread } from "../threads/live.js";
import { restRow, workspace } from "../threads/workspace.js";
import { stepDetail } from "./detail.js";
import { drawGraph } from "./graph.js";
import { History } from "./history.js";

export function inspectorView({ place, signal }) {
  if (!place) {
    const advice = "Choose one from the list to see its graph, its steps and what each of them changed.";
    const content = empty("inspector", "No thread is open", advice);
    return workspace({ view: "inspector", live: null, title: "Inspector", signal, content });
  }
  const live = new LiveThread(place, signal);
  const history = new History(place);
  const [controls, problems, picture, detail] = [h("div", { class: "stack" }), h("div"), h("div"), h("div")];
  const timeline = h("ol", { class: "timeline", "aria-label": "Steps", onkeydown });
  const earlier = button(
    "Show earlier steps",
    () => attempt(earlier, problems, () => history.loadEarlier().then(draw)),
    "quiet",
  );
  let graph = null;
  let graphOf = null;
  let loadedAt = null;
  /** Null follows the newest step. */
  let chosen = null;

  function onkeydown(event) {
    const side = { ArrowUp: "previousSibling", ArrowDown: "nextSibling" }[event.key];
    const next = side && event.target.closest("li")[side]?.firstChild;
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  }

  function loadWhatChanged() {
    if (graphOf !== live.assistantId && live.assistantId) {
      graphOf = live.assistantId;
      const loaded = (drawing) => (graph = drawing);
      const failed = (error) => show(picture, notice("warn", error.message));
      api
        .get(`assistants/${encodeURIComponent(graphOf)}/graph`)
        .then(loaded)
        .then(draw, failed);
    }
    if (loadedAt !== live.state.checkpoint_id) {
      loadedAt = live.state.checkpoint_id;
      history.loadNewest().then(() => show(problems) && draw(), failedToLoad);
    }
  }

  function failedToLoad(error) {
    loadedAt = null;
    show(problems, notice("bad", error.message, button("Try again", draw)));
  }

  function stepRow(step, longest) {
    const bar = h("span", { class: "length" });
    bar.style.width = `${(100 * (step.ms ?? 0)) / longest}%`;
    const onclick = () => {
      chosen = step.id;
      draw();
    };
    const facts = [step.tokens > 0 && `${number(step.tokens)} tokens`, step.ms !== null && duration(step.ms)];
    return h(
      "li",
      { "data-step": step.id },
      h(
        "button",
        { type: "button", onclick },
        h("span", { class: "muted place" }, step.number),
        h(
          "span",
          { class: "name" },
          h("strong", null, step.title),
          " ",
          h("span", { class: "muted" }, step.gist),
        ),
        step.failed && badge("error", "bad"),
        h("small", { class: "muted time" }, facts.filter(Boolean).join(" · ")),
        bar,
      ),
    );
  }

  function runningRow() {
    const build = () => {
      const stop = button("Stop", () => attempt(stop, problems, () => live.stop()));
      return notice(
        "",
        h("span", { class: "working" }, `Running ${[...new Set(live.state.next)].join(", ")}…`),
        stop,
      );
    };
    return live.activeRun ? [{ key: "running", version: live.state.next, build }] : [];
  }

  function draw() {
    loadWhatChanged();
    const steps = history.steps(live.runs);
    const step = steps.find(({ id }) => id === chosen) ?? steps.at(-1);
    const longest = Math.max(1, ...steps.map(({ ms }) => ms ?? 0));
    const atEnd = timeline.scrollHeight - timeline.scrollTop - timeline.clientHeight < 20;
    reconcile(controls, [...runningRow(), ...approvalRows(live), ...restRow(live)]);
    reconcile(
      timeline,
      steps.map((one) => ({ key: one.id, version: [longest, one.ms], build: () => stepRow(one, longest) })),
    );
    if (atEnd && !chosen) timeline.scrollTop = timeline.scrollHeight;
    for (const item of timeline.children)
      item.firstChild.ariaCurrent = item.dataset.step === step?.id ? "step" : null;
    earlier.hidden = !history.hasEarlier;

    const finished = steps.length && !live.activeRun ? ["__end__"] : [];
    const marks = {
      current: live.state.next.length ? live.state.next : finished,
      selected: step?.nodes ?? [],
    };
    if (graph) redraw(picture, [graph, marks], () => drawGraph(graph, marks));
    redraw(detail, step?.id, () =>
      step
        ? stepDetail(step, live)
        : empty("inspector", "No steps yet", "They appear here as the graph runs."),
    );
  }

  const panel = (name, ...content) =>
    h("section", { class: `card stack ${name.toLowerCase()}` }, h("h2", { class: "label" }, name), content);
  earlier.hidden = true;
  const content = h(
    "div",
    { class: "inspector" },
    problems,
    controls,
    h("div", { class: "overview" }, panel("Graph", picture), panel("Steps", earlier, timeline)),
    detail,
  );
  return workspace({ view: "inspector", live, signal, draw, content });
}
