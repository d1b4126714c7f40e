// One thread, kept current: its stored state, and on top of that what its run is streaming.

import { showAsApprover } from "../inbox/approval-page.js";
import * as api from "../lib/api.js";
import { callsOf, messagesIn, reasoningOf, roleOf, textOf } from "../lib/messages.js";
import { poll } from "../lib/poll.js";

const STREAM_MODES = ["messages-tuple", "updates", "custom"];
const RECENT_RUNS = 50;
const NOTES = new Map([
  ["model_retry", ({ reason }) => `Trying the model again: ${reason}`],
  ["model_fallback", ({ model }) => `Switched to the fallback model ${model}`],
  ["context_overflow", () => "The request was too long. Sending a shorter one"],
  ["tools_unavailable", ({ server }) => `The tools of ${server} are unavailable`],
]);

/**
 * `stepping` pauses before each step. Going on from a pause runs the step that it stopped at.
 * A repeat with the same `key` starts no second run.
 */
export const startRun = (threadId, body, stepping, key) =>
  api.post(
    `threads/${threadId}/runs`,
    { ...body, stream_mode: STREAM_MODES, stream_subgraphs: true, interrupt_before: stepping ? "*" : null },
    key && { "idempotency-key": key },
  );

export const isUnfinished = (run) => run.status === "pending" || run.status === "running";

/** Emits `change`, at most once a frame. */
export class LiveThread extends EventTarget {
  /** The record, without its values. Null until everything has loaded. */
  thread = null;
  state = null;
  /** Newest first. */
  runs = [];
  approvals = [];
  error = null;
  /** What the agent last said of its own troubles. */
  note = "";
  #stored = [];
  /** By id: `{message, task, isOver}`. It is over once its step is stored, with or without it. */
  #streamed = new Map();
  /** The id that a message was streamed under, by the id or place under which it was stored. */
  #streamedAs = new Map();
  #following = null;
  #stale = true;
  #frame = 0;
  #signal;
  #poll;

  constructor(id, signal) {
    super();
    this.id = id;
    this.#signal = signal;
    this.#poll = poll(() => this.#load(), { seconds: 2, signal, onError: (error) => this.#failed(error) });
  }

  /** Whether new messages wait until an approval is decided. */
  get holdsMessages() {
    return this.approvals.some((one) => one.holds_messages);
  }

  /** The run that is running or about to. An answer's run overtakes the messages that waited for it. */
  get activeRun() {
    const running = this.runs.find(({ status }) => status === "running");
    return running ?? (this.holdsMessages ? undefined : this.runs.findLast(isUnfinished));
  }

  /** Oldest first. */
  get queuedRuns() {
    const { activeRun } = this;
    return this.runs.filter((run) => isUnfinished(run) && run !== activeRun).reverse();
  }

  /** The run that ended last, which needn't be the newest. */
  get lastEnded() {
    const ended = this.runs.filter((run) => !isUnfinished(run));
    return ended.sort((one, other) => Date.parse(other.updated_at) - Date.parse(one.updated_at))[0];
  }

  /** Whether the graph has steps left, and nothing is running or being asked. */
  get canContinue() {
    return !this.activeRun && !this.approvals.length && this.state.next.length > 0;
  }

  get assistantId() {
    return this.runs[0]?.assistant_id ?? this.thread.metadata.assistant_id ?? this.thread.metadata.graph_id;
  }

  /**
   * Stored messages, then those that the active run was given or has streamed and that aren't stored yet.
   * Each has a `key`, which stays when it is stored.
   */
  get messages() {
    const known = new Set(this.#stored.map(({ key }) => key));
    const streaming = [...this.#streamed.values()].filter(({ isOver }) => !isOver);
    const coming = [...messagesIn(this.activeRun?.kwargs.input), ...streaming.map(({ message }) => message)];
    const unstored = coming.filter(({ id }) => id && !known.has(id) && known.add(id));
    return [...this.#stored, ...unstored.map((message) => ({ ...message, key: message.id }))];
  }

  refresh() {
    this.#stale = true;
    return this.#poll();
  }

  /** By default, asking again before the page has seen the first run, as after a lost reply, repeats nothing. */
  async run(body, stepping, key = `${stepping ? "step" : "continue"} after ${this.runs[0]?.run_id}`) {
    const run = await startRun(this.id, { assistant_id: this.assistantId, ...body }, stepping, key);
    await this.refresh();
    return run;
  }

  /** Cancels the run. Returns false if it had finished. With `wait`, only once it has ended. */
  async stop(run = this.activeRun, { wait = false } = {}) {
    let stopped = Boolean(run);
    try {
      if (run) await api.post(`threads/${this.id}/runs/${run.run_id}/cancel?wait=${wait}`);
    } catch (error) {
      if (error.status !== 409) throw error;
      stopped = false;
    }
    await this.refresh();
    return stopped;
  }

  /** Cancels a queued run. Returns false if it began meanwhile, and its message is in the conversation. */
  async takeBack(run) {
    if (!(await this.stop(run, { wait: true }))) return false;
    const stored = new Set(this.#stored.map(({ id }) => id));
    return !messagesIn(run.kwargs.input).some(({ id }) => id && stored.has(id));
  }

  async #load() {
    const path = `threads/${this.id}`;
    const select = ["thread_id", "status", "updated_at", "metadata", "usage"];
    const [thread] = await api.post("threads/search", { ids: [this.id], select });
    if (!thread && !this.thread) await showAsApprover(this.id, this.#signal);
    if (!thread) throw new api.ApiError(404, "It was deleted, or it belongs to someone else.");
    if (!this.#stale && !this.activeRun && thread.updated_at === this.thread.updated_at) return;
    this.#stale = false;
    // Runs first: a state that is read after a run has ended holds all of that run's work.
    const runs = await api.get(`${path}/runs`, { limit: RECENT_RUNS });
    const heard = [...this.#streamed.values()];
    const [state, approvals] = await Promise.all([
      api.get(`${path}/state`),
      api.get("approvals", { thread_id: this.id, include: "access" }),
    ]);
    Object.assign(this, { thread, runs, state, approvals: approvals.reverse(), error: null });
    this.#takeStored(heard);
    this.#followActiveRun();
    this.#changed();
  }

  /** `heard` was streamed before the state was read, so a task that the state lacks has ended. */
  #takeStored(heard) {
    const stored = messagesIn(this.state.values).map((message, place) => ({
      ...message,
      key: message.id ?? place,
    }));
    const storesEachStep = (this.activeRun?.kwargs.durability ?? "sync") === "sync";
    for (const one of storesEachStep ? heard : []) {
      if (one.isOver || this.state.tasks.some(({ id }) => one.task?.endsWith(id))) continue;
      one.isOver = true;
      if (stored.some(({ id }) => id === one.message.id)) continue;
      // A node may store only the text of its model's reply.
      const isCopy = (other) =>
        roleOf(other) === roleOf(one.message) && textOf(other) === textOf(one.message);
      const copy = stored.slice(this.#stored.length).findLast(isCopy);
      if (copy) this.#streamedAs.set(copy.key, one.message.id);
    }
    for (const message of stored) message.key = this.#streamedAs.get(message.key) ?? message.key;
    this.#stored = stored;
  }

  #failed(error) {
    this.error = error;
    this.#stale = true;
    this.#changed();
  }

  #followActiveRun() {
    const runId = this.activeRun?.run_id;
    if (this.#following?.runId !== runId) {
      this.#following?.stop.abort();
      this.#streamed.clear();
      this.note = "";
      // From -1, so that a page that opens in mid-answer gets the answer's start too.
      this.#following = runId ? { runId, after: "-1", stop: new AbortController(), open: false } : null;
    }
    if (this.#following && !this.#following.open) this.#read(this.#following);
  }

  async #read(following) {
    const signal = AbortSignal.any([this.#signal, following.stop.signal]);
    const path = `threads/${this.id}/runs/${following.runId}/stream`;
    following.open = true;
    try {
      for await (const event of api.events(path, following.after, signal)) {
        if (signal.aborted) return;
        following.after = event.id ?? following.after;
        this.#hear(event);
      }
    } catch {
      // The next poll reports a lasting fault, and otherwise reconnects after the last event heard.
    }
    following.open = false;
  }

  #hear({ name, data }) {
    // A subgraph's events have its path after the mode.
    const [mode, subgraph] = name.split("|");
    if (mode === "messages") this.#add(...data);
    else if (mode === "custom") this.note = NOTES.get(data?.type)?.(data) ?? this.note;
    else if (mode === "updates" && subgraph) this.#complete(Object.values(data ?? {}).flatMap(messagesIn));
    else if (["updates", "values", "gap", "end", "error"].includes(name)) this.refresh();
    this.#changed();
  }

  #add(message, metadata) {
    if (message.type === "remove") return this.#streamed.delete(message.id);
    const task = metadata?.langgraph_checkpoint_ns?.split("|")[0];
    const one = this.#streamed.get(message.id) ?? { message: {}, task };
    one.message = message.type === "AIMessageChunk" ? extended(one.message, message) : message;
    this.#streamed.set(message.id, one);
  }

  /** A subgraph's messages aren't in the state until it ends, and its calls' arguments are wanted sooner. */
  #complete(messages) {
    for (const message of messages) {
      if (this.#streamed.has(message.id)) this.#streamed.get(message.id).message = message;
    }
  }

  #changed() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (!this.#signal.aborted) this.dispatchEvent(new Event("change"));
    });
  }
}

/** Calls get only their names here. Half of their arguments would mislead, and the stored message has all. */
function extended(draft, chunk) {
  const named = (chunk.tool_call_chunks ?? [])
    .filter(({ name }) => name)
    .map(({ id, name }) => ({ id, name }));
  return {
    id: chunk.id,
    type: roleOf(chunk),
    content: textOf(draft) + textOf(chunk),
    additional_kwargs: { reasoning_content: reasoningOf(draft) + reasoningOf(chunk) },
    tool_calls: [...callsOf(draft), ...named],
  };
}
