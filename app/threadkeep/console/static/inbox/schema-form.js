// A form for a JSON Schema. What has no plain control is typed as JSON, and the server checks it all.

import { h } from "../lib/dom.js";
import { compact, isObject, parseTyped, pretty, prose } from "../lib/json.js";
import { code, jsonEditor, labelled, textarea } from "../lib/widgets.js";

/** Returns `{element, read}`. */
export function schemaForm(schema) {
  if (!schema) return freeForm();
  if (!isObject(schema.properties)) return field("Answer", schema, true);
  const parts = Object.entries(schema.properties).map(([name, one]) => ({
    name,
    ...field(name, one, Boolean(schema.required?.includes(name))),
  }));
  return {
    element: parts.map(({ element }) => element),
    // JSON leaves out the fields that read as undefined.
    read: () => Object.fromEntries(parts.map(({ name, read }) => [name, read()])),
  };
}

/** With no schema, only the person knows whether 42 is a number or a text. */
function freeForm() {
  const text = textarea("", { rows: 2, required: true });
  const asJson = h("input", { type: "checkbox" });
  return {
    element: [labelled("Answer", text), h("label", { class: "check" }, asJson, "Send as JSON")],
    read: () => (asJson.checked ? parseTyped(text.value) : text.value),
  };
}

function field(name, schema, required) {
  const [control, read, help] = controlFor(schema, required);
  const about = schema.description && h("small", { class: "muted" }, prose(schema.description));
  return {
    element: [labelled(`${prose(schema.title ?? name)}${required ? "" : " (optional)"}`, control), about, help],
    read,
  };
}

function controlFor(schema, required) {
  const options = schema.type === "boolean" ? [true, false] : schema.enum;
  if (Array.isArray(options)) {
    const named = (one) =>
      typeof one === "string" ? prose(one) : one === true ? "Yes" : one === false ? "No" : compact(one);
    const items = options.map((one, value) =>
      h("option", { value, selected: one === schema.default }, named(one)),
    );
    const select = h("select", { required }, h("option", { value: "" }, "Choose…"), items);
    return [select, () => options[select.value]];
  }
  if (schema.type === "string") {
    const input = h("input", { required, value: schema.default });
    return [input, () => input.value || undefined];
  }
  if (schema.type === "number" || schema.type === "integer") {
    const step = schema.type === "integer" ? 1 : "any";
    const input = h("input", { type: "number", required, step, value: schema.default });
    return [input, () => (input.value ? input.valueAsNumber : undefined)];
  }
  const editor = jsonEditor(schema.default === undefined ? "" : pretty(schema.default));
  Object.assign(editor, { required, placeholder: "JSON" });
  const help = h("details", { class: "thought" }, h("summary", null, "Schema"), code(pretty(schema)));
  return [editor, () => (editor.value.trim() ? parseTyped(editor.value) : undefined), help];
}
