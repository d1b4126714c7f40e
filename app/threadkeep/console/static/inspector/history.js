// A thread's steps. Their lines come in light pages, and a step's state only when it is asked for.

import * as api from "../lib/api.js";
import { nodeName } from "../threads/standing.js";

const [NEWS, FIRST_PAGE, PAGE] = [4, 25, 50];
const STATES_KEPT = 8;
const TITLES = new Map([
  ["update", "state edited"],
  ["fork", "forked"],
]);

export class History {
  /** Newest first. */
  #steps = [];
  #earlier = null;
  #states = new Map();
  #path;
  #loading = Promise.resolve();

  constructor(threadId) {
    this.#path = `threads/${threadId}`;
  }

  get hasEarlier() {
    return this.#earlier !== null;
  }

  loadNewest() {
    return this.#inTurn(async () => {
      const places = new Map(this.#steps.map((step, place) => [step.checkpoint_id, place]));
      const isKnown = (step) => places.has(step.checkpoint_id);
      let page = places.size ? await this.#page({ limit: NEWS }) : null;
      if (!page?.steps.some(isKnown)) page = await this.#page({ limit: FIRST_PAGE });
      const joint = page.steps.findIndex(isKnown);
      if (joint < 0) [this.#steps, this.#earlier] = [page.steps, page.earlier];
      else {
        const known = this.#steps.slice(places.get(page.steps[joint].checkpoint_id));
        this.#steps = [...page.steps.slice(0, joint), ...known];
      }
    });
  }

  loadEarlier() {
    return this.#inTurn(async () => {
      if (!this.hasEarlier) return;
      const { steps, earlier } = await this.#page({ limit: PAGE, start: this.#earlier });
      [this.#steps, this.#earlier] = [[...this.#steps, ...steps], earlier];
    });
  }

  /** One load at a time, so that a slow reply can't undo a later one. */
  #inTurn(load) {
    return (this.#loading = this.#loading.then(load, load));
  }

  #page(query) {
    return api.get(`${this.#path}/steps`, query);
  }

  /** The state `before` the step and `after` it. `present` is the thread's state, which may spare a request. */
  async valuesAround(step, present) {
    // While a step is under way, the thread's state includes the work of its finished tasks.
    if (present.checkpoint_id === step.id && present.tasks.every(({ result }) => result === null)) {
      this.#states.set(step.id, present.values);
    }
    const [before, after] = await Promise.all([
      step.parentId ? this.#values(step.parentId) : {},
      this.#values(step.id),
    ]);
    for (const id of [...this.#states.keys()].slice(0, -STATES_KEPT)) this.#states.delete(id);
    return { before, after };
  }

  async #values(id) {
    if (!this.#states.has(id)) {
      const { values } = await api.get(`${this.#path}/state/${id}`, { select: "values" });
      this.#states.set(id, values);
    }
    return this.#states.get(id);
  }

  /** Oldest first. */
  steps(runs) {
    const starts = new Map(runs.map((run) => [run.run_id, run.created_at]));
    return this.#steps.toReversed().map((step) => {
      // A step that began in an earlier run waited for a person, so it counts from the run that finished it.
      const start = step.nodes.length && (step.started_at ?? starts.get(step.run_id));
      const names = step.nodes.map(nodeName).join(", ");
      return {
        ...step,
        id: step.checkpoint_id,
        parentId: step.parent_checkpoint_id,
        title: names || (TITLES.get(step.source) ?? "state"),
        ms: start ? Math.max(0, Date.parse(step.created_at) - Date.parse(start)) : null,
      };
    });
  }
}
