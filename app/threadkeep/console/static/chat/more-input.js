// Fields for what a graph takes beside `messages`.

import { h, setText, show } from "../lib/dom.js";
import { parse } from "../lib/json.js";
import { labelled } from "../lib/widgets.js";

const takesText = (schema) => schema.type === "string" || Boolean(schema.anyOf?.some(takesText));

/** What was typed, as values. A field with no type takes JSON or text. */
export function valuesOf(typed, fields) {
  const valueOf = (name, text) => {
    if (takesText(fields[name] ?? {})) return text;
    try {
      return parse(text);
    } catch (error) {
      if (!fields[name]?.type) return text;
      throw new Error(`${name} takes a value of type ${fields[name].type}, as JSON: ${error.message}`);
    }
  };
  return Object.fromEntries(Object.entries(typed).map(([name, text]) => [name, valueOf(name, text)]));
}

export function moreInput(oninput) {
  const summary = h("summary");
  const list = h("div", { class: "inputs" });
  const element = h("details", { class: "more", hidden: true, oninput }, summary, list);
  const boxes = () => [...list.querySelectorAll("input")];

  function offer(fields, open) {
    const field = ([name, schema]) =>
      labelled(name, h("input", { "data-name": name, placeholder: schema.type, title: schema.description }));
    setText(summary, `More input: ${Object.keys(fields).join(", ")}`);
    show(list, Object.entries(fields).map(field));
    Object.assign(element, { hidden: !list.firstChild, open });
  }

  /** Empty fields are left out: a TypedDict calls every key required, though few graphs need them all. */
  const read = () =>
    Object.fromEntries(boxes().flatMap((box) => (box.value.trim() ? [[box.dataset.name, box.value]] : [])));

  function write(typed) {
    for (const box of boxes())
      box.value = Object.hasOwn(typed, box.dataset.name) ? typed[box.dataset.name] : "";
    if (Object.keys(read()).length) element.open = true;
  }

  return { element, offer, read, write };
}
