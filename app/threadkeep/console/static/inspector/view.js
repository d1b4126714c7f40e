import { approvalRows } from "../inbox/card.js";
import * as api from "../lib/api.js";
import { h, morph, reconcile, show } from "../lib/dom.js";
import { button, empty, notice } from "../lib/widgets.js";
import { LiveThread } from "../threads/live.js";
import { workspace } from "../threads/workspace.js";
import { runControls } from "./controls.js";
import { stepDetail } from "./detail.js";
import { drawGraph } from "./graph.js";
import { History } from "./history.js";
import { timeline } from "./timeline.js";

export function inspectorView({ place, signal }) {
  if (!place) {
    const advice = "Choose one from the list to see its graph, its steps and what each of them changed.";
    const content = empty("inspector", "No thread is open", advice);
    return workspace({ view: "inspector", live: null, title: "Inspector", signal, content });
  }
  const live = new LiveThread(place, signal);
  const history = new History(place);
  const [questions, problems, picture] = [h("div", { class: "stack" }), h("div"), h("div")];
  const controls = runControls(live);
  const detail = stepDetail(live, history);
  const list = timeline({ choose, loadEarlier: () => history.loadEarlier().then(draw) });
  const noSteps = h("p", { class: "muted" }, "Loading…");
  let graph = null;
  let graphOf = null;
  let loadedAt;
  /** Null follows the newest step. */
  let chosen = null;

  function choose(id) {
    chosen = id === history.steps([]).at(-1).id ? null : id;
    draw();
  }

  function loadWhatChanged() {
    if (graphOf !== live.assistantId && live.assistantId) {
      graphOf = live.assistantId;
      const loaded = (drawing) => (graph = drawing);
      const failed = (error) => show(picture, notice("warn", `The graph can't be drawn. ${error.message}`));
      api
        .get(`assistants/${encodeURIComponent(graphOf)}/graph`)
        .then(loaded)
        .then(draw, failed);
    }
    if (loadedAt !== live.state.checkpoint_id) {
      loadedAt = live.state.checkpoint_id;
      history.loadNewest().then(loadedSteps, failedToLoad);
    }
  }

  function loadedSteps() {
    show(problems);
    show(noSteps, "No steps yet. They appear here as the graph runs.");
    draw();
  }

  function failedToLoad(error) {
    loadedAt = undefined;
    const text = h("span", null, `The steps couldn't be loaded. ${error.message}`);
    show(problems, notice("bad", text, button("Try again", draw)));
  }

  function draw() {
    loadWhatChanged();
    const steps = history.steps(live.runs);
    const step = steps.find(({ id }) => id === chosen) ?? steps.at(-1);
    controls.update();
    reconcile(questions, approvalRows(live));
    noSteps.hidden = steps.length > 0;
    list.update(steps, { chosen: step?.id, following: !chosen, hasEarlier: history.hasEarlier });
    detail.choose(step);

    const finished = steps.length && !live.activeRun ? ["__end__"] : [];
    const marks = {
      current: live.state.next.length ? live.state.next : finished,
      selected: step?.nodes ?? [],
    };
    if (graph) morph(picture, drawGraph(graph, marks));
  }

  const panel = (name, ...content) =>
    h("section", { class: `card stack ${name.toLowerCase()}` }, h("h2", { class: "label" }, name), content);
  const content = h(
    "div",
    { class: "inspector" },
    controls.element,
    problems,
    questions,
    h("div", { class: "overview" }, panel("Graph", picture), panel("Steps", noSteps, list.elements)),
    detail.element,
  );
  return workspace({ view: "inspector", live, signal, draw, content });
}
