import { h } from "../lib/dom.js";
import { attempt, button, notice } from "../lib/widgets.js";

/** A row for `reconcile`: why the thread is at rest before its end, and the ways to go on. */
export function restRow(live) {
  const { canContinue, state, lastEnded: run } = live;
  const failure = !live.activeRun && run?.error;
  const stopped = run?.status === "interrupted" && !live.approvals.length;

  function build() {
    const problems = h("div");
    const go = (stepping) => () => attempt(box, problems, () => live.run({}, stepping));
    const paused = `${stopped ? "Stopped at" : "Paused before"} ${[...new Set(state.next)].join(", ")}.`;
    const text = failure
      ? `The run failed. ${failure.error}: ${failure.message}`
      : canContinue
        ? paused
        : "Stopped.";
    const buttons = canContinue && [
      button("Step", go(true), "step"),
      button(failure ? "Try again" : "Continue", go(false)),
    ];
    const box = h(
      "div",
      { class: "stack" },
      notice(failure ? "bad" : "", h("span", null, text), buttons),
      problems,
    );
    return box;
  }

  const shown = !live.activeRun && (failure || stopped || canContinue);
  return shown ? [{ key: "rest", version: [run?.run_id, canContinue, state.next], build }] : [];
}
