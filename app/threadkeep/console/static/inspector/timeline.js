// The list of steps. It is one stop for the Tab key, and the arrows move within it.

import { h, morph, patch } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { attempt, badge, button } from "../lib/widgets.js";

export function timeline({ choose, loadEarlier }) {
  const list = h("ol", { class: "timeline", "aria-label": "Steps", onkeydown });
  const problems = h("div");
  const earlier = button("Show earlier steps", showEarlier, "quiet");
  earlier.hidden = true;

  async function showEarlier() {
    await attempt(earlier, problems, loadEarlier);
    if (earlier.hidden) list.querySelector("button").focus();
  }

  function onkeydown(event) {
    const item = event.target.closest("li");
    const moves = {
      ArrowUp: item?.previousSibling,
      ArrowDown: item?.nextSibling,
      Home: list.firstChild,
      End: list.lastChild,
    };
    const next = moves[event.key]?.firstChild;
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  }

  function create({ id }) {
    const line = [h("span", { class: "line" }), h("span", { class: "length" })];
    return h("li", null, h("button", { type: "button", onclick: () => choose(id) }, line));
  }

  function update(steps, { chosen, following, hasEarlier }) {
    const longest = steps.reduce((most, { ms }) => Math.max(most, ms ?? 0), 1);
    const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 20;
    const [first, top, scrolled] = [list.firstChild, list.firstChild?.offsetTop, list.scrollTop];
    patch(
      list,
      steps,
      ({ id }) => id,
      create,
      ({ firstChild: row }, step) => {
        const facts = [step.tokens > 0 && count(step.tokens, "token"), step.ms !== null && duration(step.ms)];
        morph(
          row.firstChild,
          h("span", { class: "muted place" }, step.number),
          h(
            "span",
            { class: "name" },
            h("strong", null, step.title),
            " ",
            h("span", { class: "muted" }, step.gist),
          ),
          step.failed && badge("error", "bad"),
          h("small", { class: "muted time" }, facts.filter(Boolean).join(" · ")),
        );
        row.lastChild.style.width = `${(100 * (step.ms ?? 0)) / longest}%`;
        row.ariaCurrent = step.id === chosen ? "step" : null;
        row.tabIndex = step.id === chosen ? 0 : -1;
      },
    );
    earlier.hidden = !hasEarlier;
    if (first?.isConnected && first !== list.firstChild) {
      // Earlier steps came in above. The last of them shows, and the rest of the list keeps its place below.
      list.scrollTop = scrolled + first.offsetTop - top;
      list.scrollTop = Math.min(list.scrollTop, first.offsetTop - list.clientHeight / 2);
    } else if (atEnd && following) list.scrollTop = list.scrollHeight;
  }

  return { elements: [earlier, problems, list], update };
}
