import * as api from "../lib/api.js";
import { poll } from "../lib/poll.js";

/** How many questions wait, kept current in every view. Emits `change`. */
export class Pending extends EventTarget {
  /** Null until loaded. */
  count = null;

  constructor(signal) {
    super();
    const load = async () => {
      this.count = await api.get("approvals/count");
      this.dispatchEvent(new Event("change"));
    };
    // The inbox itself reports a fault.
    this.refresh = poll(load, { seconds: 3, signal, onError: () => {} });
  }
}
