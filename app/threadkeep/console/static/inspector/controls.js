// Where the run stands, and the buttons that move it. They stay through a run, so the keyboard keeps its place.

import { h, setText } from "../lib/dom.js";
import { attempt, button, isOff, turnOff } from "../lib/widgets.js";
import { continueLabel, hasFailed, standing } from "../threads/standing.js";

export function runControls(live) {
  const [text, problems] = [h("span", { role: "status" }), h("div")];
  const control = (label, action) => {
    const made = button(label, () => isOff(made) || attempt(made, problems, action));
    return made;
  };
  const go = (stepping) => () => live.run({}, stepping);
  const step = control("Step", go(true));
  const finish = control("Continue", go(false));
  const stop = control("Stop", () => live.stop());
  const buttons = h("div", { class: "row", hidden: true }, step, finish, stop);
  const bar = h("div", { class: "notice" }, text, buttons);

  function update() {
    const failed = hasFailed(live);
    setText(text, standing(live));
    text.role = failed ? "alert" : "status";
    bar.classList.toggle("bad", failed);
    setText(finish, continueLabel(live));
    turnOff(step, !live.canContinue);
    turnOff(finish, !live.canContinue);
    turnOff(stop, !live.activeRun);
    if (live.canContinue || live.activeRun) buttons.hidden = false;
  }

  return { element: h("div", { class: "stack controls" }, bar, problems), update };
}
