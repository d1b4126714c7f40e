// A thread's checkpoints, read as steps: a step is what lies between a checkpoint and its parent.

import * as api from "../lib/api.js";
import { clipped } from "../lib/format.js";
import { callsOf, messagesIn, roleOf, textOf } from "../lib/messages.js";

// Each checkpoint comes with the whole state, so pages are small.
const PAGE = 25;
const NEWS = 4;
const TITLES = new Map([
  ["update", "state edited"],
  ["fork", "forked"],
]);

export class History {
  #states = new Map();
  #path;
  #headId;
  #loading = Promise.resolve();
  /** Whether a page came back short. A pruned history ends at a checkpoint that still names a parent. */
  #exhausted = false;

  constructor(threadId) {
    this.#path = `threads/${threadId}/history`;
  }

  get hasEarlier() {
    return !this.#exhausted && Boolean(this.#branch()[0]?.parent_checkpoint_id);
  }

  /** One load at a time, so that a slow reply can't move the head back. */
  loadNewest() {
    const load = () => this.#loadNewest();
    this.#loading = this.#loading.then(load, load);
    return this.#loading;
  }

  async #loadNewest() {
    const known = new Set(this.#states.keys());
    let page = await this.#load(known.size ? NEWS : PAGE);
    const headId = page[0]?.checkpoint_id;
    while (known.size && page.length && !page.some(({ checkpoint_id }) => known.has(checkpoint_id))) {
      page = await this.#load(PAGE, page.at(-1).checkpoint_id);
    }
    this.#headId = headId;
    // After a fork, the checkpoints of the old branch lie between this branch and its past.
    if (this.hasEarlier && this.#branch().length < PAGE) await this.loadEarlier();
  }

  async loadEarlier() {
    const parent = this.#branch()[0].parent_checkpoint_id;
    // `before` leaves out the id that it is given, and ids are compared as text.
    const page = await this.#load(PAGE, `${parent}0`);
    this.#exhausted = page.length < PAGE;
  }

  async #load(limit, before) {
    const page = await api.post(this.#path, { limit, before });
    for (const state of page) this.#states.set(state.checkpoint_id, state);
    return page;
  }

  /** The newest checkpoint and its ancestors, oldest first. */
  #branch() {
    const branch = [];
    let state = this.#states.get(this.#headId);
    for (; state; state = this.#states.get(state.parent_checkpoint_id)) branch.unshift(state);
    return branch;
  }

  steps(runs) {
    const branch = this.#branch();
    const lacksParent = (index) => index === 0 && this.hasEarlier;
    return branch.flatMap((state, index) =>
      // An `input` checkpoint is taken before the input is applied, and so changes nothing.
      state.metadata?.source === "input" || lacksParent(index) ? [] : stepOf(state, branch[index - 1], runs),
    );
  }
}

function stepOf(state, parent, runs) {
  const { source, step } = state.metadata ?? {};
  const nodes = source === "loop" ? [...new Set(parent?.tasks.map(({ name }) => name))] : [];
  const before = parent?.values ?? {};
  const old = new Set(messagesIn(before).map(({ id }) => id));
  const added = messagesIn(state.values).filter(({ id }) => !old.has(id));
  return {
    id: state.checkpoint_id,
    number: step,
    title:
      nodes.map((name) => (name === "__start__" ? "input" : name)).join(", ") ||
      (TITLES.get(source) ?? "state"),
    gist: clipped(added.map(gistOf).join(", "), 120),
    ms: nodes.length ? elapsed(state, parent, runs) : null,
    tokens: added.reduce((sum, message) => sum + (message.usage_metadata?.total_tokens ?? 0), 0),
    failed: added.some(({ status }) => status === "error"),
    nodes,
    added,
    before,
    state,
  };
}

function gistOf(message) {
  const calls = callsOf(message).map(({ name }) => name);
  return calls.length
    ? `calls ${calls.join(", ")}`
    : (roleOf(message) === "tool" && message.name) || textOf(message);
}

/** A step that began in an earlier run waited for a person, so it counts from the run that finished it. */
function elapsed(state, parent, runs) {
  const runId = state.metadata.run_id;
  const start = runId === parent.metadata?.run_id ? parent : runs.find((run) => run.run_id === runId);
  return start ? Math.max(0, Date.parse(state.created_at) - Date.parse(start.created_at)) : null;
}
