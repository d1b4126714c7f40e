// Small parts that every view uses.

import { h, show, svg } from "./dom.js";
import { ago, moment, span } from "./format.js";
import { isObject, pretty, revealed } from "./json.js";

const ICONS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  inbox: "M4 13l2-8h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  inspector: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  tools: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  usage: "M4 20h16M7 16v-5M12 16V5M17 16V8",
  theme: "M12 4a8 8 0 1 0 8 9 6.5 6.5 0 0 1-8-9z",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  trash: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  previous: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  lock: "M6 11h12v9H6zM8 11V8a4 4 0 0 1 8 0v3",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/** `tone` is good, warn, bad or busy. */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

const TONES = new Map([
  ["ok", "good"],
  ["started", "busy"],
  ["responded", ""],
  ["rejected", ""],
  ["not_run", ""],
  ["unknown", "warn"],
  ["paused", "warn"],
]);

/** How a tool call ended. */
export const outcomeBadge = (outcome) => badge(outcome.replaceAll("_", " "), TONES.get(outcome) ?? "bad");

export const notice = (tone, ...content) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, content);

export const empty = (name, title, ...content) =>
  h("div", { class: "empty" }, icon(name), h("h2", null, title), h("p", null, content));

export const button = (label, onclick, kind = "") =>
  h("button", { type: "button", class: kind, onclick }, label);

export const iconButton = (name, label, onclick) =>
  h(
    "button",
    { type: "button", class: `quiet square ${name}`, "aria-label": label, title: label, onclick },
    icon(name),
  );

/** `options` are `[value, text]`. */
export const select = (options, attributes) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value }, text)),
  );

/** Not `disabled`, which would take the keyboard's focus away. The control's own listener must ask `isOff`. */
export const turnOff = (control, off) => {
  if (isOff(control) !== off) control.ariaDisabled = off ? "true" : null;
};
export const isOff = (control) => control.ariaDisabled === "true";

/** An arrow to another page of a list. It starts turned off. */
export function pager(name, label, turn) {
  const control = iconButton(name, label, () => isOff(control) || turn());
  turnOff(control, true);
  return control;
}

/** A passing word that floats above the page, and so moves nothing. */
export function toast(text) {
  document.querySelector(".toast")?.remove();
  const element = h("div", { class: "toast", role: "alert" }, text);
  document.body.append(element);
  setTimeout(() => element.remove(), 5000);
}

export const labelled = (label, control) => h("label", { class: "field" }, h("span", null, label), control);

export const code = (text) => h("pre", { tabindex: 0 }, text);

export const textarea = (text = "", attributes = {}) =>
  h("textarea", { rows: Math.min(14, text.split("\n").length + 1), ...attributes }, text);

export const jsonEditor = (text) => textarea(text, { class: "mono", spellcheck: "false" });

/** An object as names and values. Strings keep their quotes, so that "5" and 5 differ. */
export function fields(value) {
  if (!isObject(value)) return code(pretty(value));
  const rows = Object.entries(value).map(([name, one]) => [
    h("dt", null, revealed(name)),
    h("dd", null, pretty(one)),
  ]);
  return rows.length ? h("dl", { class: "fields" }, rows) : h("p", { class: "fields muted" }, "{}");
}

/** Any other scheme, and any relative address, stays text. */
export function link(address, content) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !["http:", "https:", "mailto:"].includes(url.protocol)) return h("span", null, content);
  return h("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, content);
}

const timeLeft = (time) =>
  Date.parse(time) > Date.now() ? `${span(Date.parse(time) - Date.now())} left` : "expired";
const CLOCKS = { ago, left: timeLeft };

/** A time that keeps itself current. `kind` is ago or left. */
export const clock = (time, kind = "ago") =>
  h("time", { datetime: time, title: moment(time), "data-clock": kind }, CLOCKS[kind](time));

export function tickClocks() {
  for (const element of document.querySelectorAll("[data-clock]")) {
    const text = CLOCKS[element.dataset.clock](element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

/** Runs `action` unless one is under way in `area`, and shows its failure in `problems`. */
export async function attempt(area, problems, action) {
  // Not `disabled`, which would take the keyboard's focus away.
  if (area.ariaBusy === "true") return;
  area.ariaBusy = "true";
  show(problems);
  try {
    await action();
  } catch (error) {
    show(problems, notice("bad", error.message));
  } finally {
    area.ariaBusy = null;
  }
}

/** A modal question. `actions` are `[label, kind, action]`; it closes once one of them succeeds. */
export function ask(title, content, actions) {
  const problems = h("div");
  const close = () => dialog.close();
  const buttons = actions.map(([label, kind, action]) =>
    button(label, () => attempt(dialog, problems, () => action().then(close)), kind),
  );
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("div", { class: "stack" }, h("h2", null, title), content, problems),
    h("div", { class: "actions" }, button("Cancel", close), buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
}
