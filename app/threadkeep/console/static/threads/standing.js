// Where a thread's run stands, in the words that Chat and Inspector both use.

export const nodeName = (name) => (name === "__start__" ? "input" : name);

export const hasFailed = ({ activeRun, lastEnded }) => Boolean(!activeRun && lastEnded?.error);

export const wasStopped = ({ activeRun, approvals, lastEnded }) =>
  !activeRun && !approvals.length && lastEnded?.status === "interrupted";

/** For the button that runs what is left. */
export const continueLabel = (live) => (hasFailed(live) ? "Try again" : "Continue");

export function standing(live) {
  const { activeRun, approvals, canContinue, lastEnded, state } = live;
  const next = [...new Set(state.next)].map(nodeName).join(", ");
  if (activeRun) return next ? `Running ${next}…` : "Running…";
  if (hasFailed(live)) return `The run failed. ${lastEnded.error.error}: ${lastEnded.error.message}`;
  if (approvals.length) return "Waiting for an answer.";
  if (canContinue) return `${wasStopped(live) ? "Stopped" : "Paused"} before ${next}.`;
  return wasStopped(live) ? "Stopped." : "No steps are left to run.";
}
