// One page of approvals, kept current without ever moving an entry: those shown stay, and others join at the end.

import * as api from "../lib/api.js";
import { isUnsettled } from "./wording.js";

const PAGE = 25;

const idOf = (entry) => entry.approval_id;

export class Listing {
  entries = [];
  /** How many match, on all pages. Null until loaded. */
  total = null;
  /** How many have come in above the first page, where the newest come first. */
  arrived = 0;
  hasNext = false;

  /** `cursor` is the id that the page starts after. By position, deciding would pull unseen entries onto earlier pages. */
  constructor(query, cursor, include) {
    Object.assign(this, { query, cursor, include });
    this.isOldestFirst = query.order === "oldest";
  }

  #beyond(id) {
    return { [this.isOldestFirst ? "after_id" : "before_id"]: id };
  }

  async load() {
    const { query, entries } = this;
    const top = !this.isOldestFirst && entries.length ? idOf(entries[0]) : null;
    const [found, total, arrived] = await Promise.all([
      api.get("approvals", {
        ...query,
        ...this.#beyond(top ? top + 1 : this.cursor),
        limit: PAGE + 1,
        include: "access",
      }),
      api.get("approvals/count", query),
      top && !this.cursor ? api.get("approvals/count", { ...query, after_id: top }) : 0,
    ]);
    const current = new Map(found.map((one) => [idOf(one), one]));
    const known = new Set(entries.map(idOf));
    const joining = found.slice(0, PAGE).filter((one) => !known.has(idOf(one)));
    const missing = entries.filter((one) => !current.has(idOf(one)) && isUnsettled(one));
    // What led to a question is costly to read, so it is read once, and before its card takes up room.
    const toRead = [...(this.include ? joining : []), ...missing.slice(-100)];
    for (const one of toRead) current.set(idOf(one), { ...one, status: "deleted" });
    if (toRead.length) {
      const wanted = { status: "all", ids: toRead.map(idOf), limit: toRead.length };
      const include = (joining.length && this.include) || "access";
      for (const one of await api.get("approvals", { ...wanted, include })) current.set(idOf(one), one);
    }
    this.entries = [...entries, ...joining].map((one) => current.get(idOf(one)) ?? one);
    Object.assign(this, { total, arrived, hasNext: found.length > PAGE });
  }

  get nextCursor() {
    return (this.isOldestFirst ? Math.max : Math.min)(...this.entries.map(idOf));
  }

  async previousCursor() {
    const backwards = this.isOldestFirst
      ? { order: "newest", before_id: Number(this.cursor) + 1 }
      : { order: "oldest", after_id: Number(this.cursor) - 1 };
    const [last] = await api.get("approvals", { ...this.query, ...backwards, offset: PAGE, limit: 1 });
    return last ? idOf(last) : null;
  }
}
