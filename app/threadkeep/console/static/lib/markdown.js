// The Markdown that models write, as DOM nodes. HTML stays text, and an image becomes a link.

import { h } from "./dom.js";
import { code, link } from "./widgets.js";

// Depth and the lengths in INLINE are bounded, so that no text can overflow the stack or freeze the page.
const MAX_DEPTH = 8;
const FENCE = /^\s*(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^(#{1,6}) (.*)/;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /(?<image>!?)\[(?<label>[^[\]]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,100}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /(?<bare>https?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?'")\]*])/,
    /\*\*(?<strong>\S.{0,500}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,500}?)~~/,
    /(?<![\w*])\*(?<em>[^\s*][^*]{0,500})(?<!\s)\*/,
    // Not within a word: tools have names such as files__read_file.
    /(?<!\w)_(?<underscored>[^\s_][^_]{0,500})_(?!\w)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gs",
);

export const markdown = (text) => h("div", { class: "markdown" }, blocks(text.split(/\r?\n/), 0));

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return [h("p", null, lines.join("\n"))];
  const nodes = [];
  for (let at = 0; at < lines.length;) {
    if (lines[at].trim()) {
      const [node, end] = (readerAt(lines, at) ?? paragraph)(lines, at, depth);
      nodes.push(node);
      at = end;
    } else at += 1;
  }
  return nodes;
}

function readerAt(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return fenced;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [h("hr"), at + 1];
  if (QUOTE.test(line)) return quote;
  if (ITEM.test(line)) return list;
  const below = lines[at + 1] ?? "";
  return line.includes("|") && /^[ |:-]+$/.test(below) && below.includes("|") && below.includes("-")
    ? table
    : null;
}

/** The first line after `at` that fails the test. */
function endOf(lines, at, test) {
  let end = at + 1;
  while (end < lines.length && test(lines[end], end)) end += 1;
  return end;
}

function paragraph(lines, at) {
  const end = endOf(lines, at, (line, index) => line.trim() && !readerAt(lines, index));
  return [h("p", null, inline(lines.slice(at, end).join("\n"))), end];
}

function fenced(lines, at) {
  const [, fence] = FENCE.exec(lines[at]);
  const end = endOf(lines, at, (line) => !line.trim().startsWith(fence));
  return [code(lines.slice(at + 1, end).join("\n")), end + 1];
}

function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]);
  // The page's own headings are h1 and h2.
  return [h(`h${Math.min(6, marks.length + 2)}`, null, inline(text)), at + 1];
}

function quote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", null, blocks(inner, depth + 1)), end];
}

function list(lines, at, depth) {
  const [, indent, start] = ITEM.exec(lines[at]);
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && item[1] === indent && !item[2] === !start;) {
    const width = item[0].length;
    const end = endOf(lines, at, (line) => !line.trim() || line.startsWith(`${indent}  `));
    const rest = lines.slice(at + 1, end).map((line) => line.slice(Math.min(width, line.search(/\S|$/))));
    items.push(h("li", null, blocks([lines[at].slice(width), ...rest], depth + 1)));
    at = end;
  }
  return [h(start ? "ol" : "ul", { start }, items), at];
}

function table(lines, at) {
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/)
      .map((cell) => cell.trim());
  const sides = cells(lines[at + 1]).map(
    (rule) => rule.endsWith(":") && (rule.startsWith(":") ? "center" : "right"),
  );
  const row = (tag, line) =>
    h(
      "tr",
      null,
      cells(line).map((cell, n) => h(tag, { class: sides[n] }, inline(cell))),
    );
  const end = endOf(lines, at + 1, (line) => line.includes("|"));
  const body = lines.slice(at + 2, end).map((line) => row("td", line));
  const whole = h("table", null, h("thead", null, row("th", lines[at])), h("tbody", null, body));
  return [h("div", { class: "scroll", tabindex: 0 }, whole), end];
}

function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return text;
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(at, match.index), marked(match.groups, depth + 1));
    at = match.index + match[0].length;
  }
  return [nodes, text.slice(at)];
}

function marked({ escaped, code, image, label, target, bare, strong, del, em, underscored }, depth) {
  if (escaped) return escaped;
  if (code) return h("code", null, code);
  if (image) return link(target, `[image: ${label || target}]`);
  // A label that looks like an address must not become a link of its own.
  if (target) return link(target, label.includes("://") ? label : inline(label || target, depth));
  if (bare) return link(bare, bare);
  return h(strong ? "strong" : del ? "del" : "em", null, inline(strong ?? del ?? em ?? underscored, depth));
}
