import * as api from "../lib/api.js";
import { poll } from "../lib/poll.js";

export const MOST = 200;

/** What waits for the caller, kept current in every view for the count. Emits `change`. */
export class Pending extends EventTarget {
  /** Newest first. Null until loaded. */
  approvals = null;
  error = null;

  constructor(signal) {
    super();
    const load = async () =>
      this.#set({ approvals: await api.get("approvals", { limit: MOST }), error: null });
    this.refresh = poll(load, { seconds: 3, signal, onError: (error) => this.#set({ error }) });
  }

  #set(fields) {
    Object.assign(this, fields);
    this.dispatchEvent(new Event("change"));
  }
}
