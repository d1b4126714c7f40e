// Where the run stands, and the buttons that move it. They stay through a run, so the keyboard keeps its place.

import { h, setText } from "../lib/dom.js";
import { attempt, button } from "../lib/widgets.js";
import { nodeName } from "./history.js";

function standing({ activeRun, approvals, canContinue, lastEnded, state }) {
  const next = [...new Set(state.next)].map(nodeName).join(", ");
  const stopped = lastEnded?.status === "interrupted";
  if (activeRun) return next ? `Running ${next}…` : "Running…";
  if (lastEnded?.error) return `The run failed. ${lastEnded.error.error}: ${lastEnded.error.message}`;
  if (approvals.length) return "Waiting for an answer.";
  if (canContinue) return `${stopped ? "Stopped" : "Paused"} before ${next}.`;
  return stopped ? "Stopped." : "No steps are left to run.";
}

export function runControls(live) {
  const [text, problems] = [h("span", { role: "status" }), h("div")];
  const control = (label, action) => {
    const made = button(label, () => made.ariaDisabled === "true" || attempt(made, problems, action));
    return made;
  };
  const go = (stepping) => () => live.run({}, stepping);
  const step = control("Step", go(true));
  const finish = control("Continue", go(false));
  const stop = control("Stop", () => live.stop());
  const buttons = h("div", { class: "row", hidden: true }, step, finish, stop);
  const bar = h("div", { class: "notice" }, text, buttons);

  function update() {
    const failed = Boolean(!live.activeRun && live.lastEnded?.error);
    setText(text, standing(live));
    text.role = failed ? "alert" : "status";
    bar.classList.toggle("bad", failed);
    setText(finish, failed ? "Try again" : "Continue");
    // Not `disabled`, which would take the focus away.
    step.ariaDisabled = finish.ariaDisabled = String(!live.canContinue);
    stop.ariaDisabled = String(!live.activeRun);
    if (live.canContinue || live.activeRun) buttons.hidden = false;
  }

  return { element: h("div", { class: "stack controls" }, bar, problems), update };
}
