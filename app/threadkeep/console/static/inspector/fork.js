// Going on from an earlier step. That happens in a copy, so the thread and its open questions stay as they are.

import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isObject, parseTyped, pretty } from "../lib/json.js";
import { ask, jsonEditor, labelled, notice } from "../lib/widgets.js";
import { titleFrom, titleOf } from "../threads/list.js";
import { startRun } from "../threads/live.js";
import { editable, editedKeys } from "./editing.js";

export function offerFork(step, values, live) {
  const editor = isObject(values) && jsonEditor(pretty(editable(values)));

  async function fork(stepping) {
    const edited = editor && editor.value.trim() ? editedKeys(values, parseTyped(editor.value)) : {};
    const { thread_id } = await api.post(`threads/${live.id}/copy`);
    const path = `threads/${thread_id}`;
    try {
      const at = { checkpoint_id: step.id };
      const { checkpoint_id } = Object.keys(edited).length
        ? await api.post(`${path}/state`, { ...at, values: edited, replace: true })
        : at;
      await api.patch(path, { metadata: { title: titleFrom(`Fork of ${titleOf(live.thread)}`) } });
      await startRun(thread_id, { assistant_id: live.assistantId, checkpoint_id }, stepping);
    } catch (error) {
      // Why the fork failed matters more than a copy that stays.
      await api.remove(path).catch(() => {});
      throw error;
    }
    location.hash = `#/inspector/${thread_id}`;
  }

  const content = h(
    "div",
    { class: "stack fork" },
    h("p", null, "A copy of this thread goes on from the state that this step left."),
    notice("warn", "Tools that the copy calls run for real, even if they ran here already."),
    editor && [
      labelled("Update to the state, as JSON (optional)", editor),
      h(
        "small",
        { class: "muted" },
        "A value that you change replaces the old one. A key that you leave out keeps its value.",
      ),
    ],
  );
  ask(`Fork after step ${step.number}: ${step.title}`, content, [
    ["Run one step", "", () => fork(true)],
    ["Run to the end", "primary", () => fork(false)],
  ]);
}
