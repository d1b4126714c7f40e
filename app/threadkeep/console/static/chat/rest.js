import { h } from "../lib/dom.js";
import { attempt, button, notice } from "../lib/widgets.js";
import { continueLabel, hasFailed, standing, wasStopped } from "../threads/standing.js";

/** A row for `reconcile`: why the thread is at rest before its end, and the ways to go on. */
export function restRow(live) {
  const { canContinue, state, lastEnded: run } = live;

  function build() {
    const problems = h("div");
    const go = (stepping) => () => attempt(box, problems, () => live.run({}, stepping));
    const buttons = canContinue && [
      button("Step", go(true), "step"),
      button(continueLabel(live), go(false)),
    ];
    const box = h(
      "div",
      { class: "stack" },
      notice(hasFailed(live) ? "bad" : "", h("span", null, standing(live)), buttons),
      problems,
    );
    return box;
  }

  const shown = hasFailed(live) || wasStopped(live) || canContinue;
  return shown ? [{ key: "rest", version: [run?.run_id, canContinue, state.next], build }] : [];
}
