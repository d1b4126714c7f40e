// Markdown as DOM nodes, from the tokens that the server parses. HTML stays text, and an image becomes a link.

import * as api from "./api.js";
import { h, morph, patch } from "./dom.js";
import { same } from "./json.js";
import { MOST_CHARACTERS, MarkdownText } from "./markdown-text.js";
import { code, link } from "./widgets.js";

const MOST_TEXTS = 200;
const PAUSE_MS = 100;
const CHARACTERS_PER_MS = 50;
const RETRY_MS = 3000;
const TAGS = new Set("p ul ol li blockquote hr thead tbody tr th td strong em s code".split(" "));

/** The views whose text has changed since it was parsed. One request at a time serves them all. */
const waiting = new Set();
const shownTokens = new WeakMap();
let asking = false;

/** Returns `{element, show}`. Call `show` with each longer text: the nodes that exist stay in place. */
export function markdown() {
  const element = h("div", { class: "markdown unparsed" });
  const source = new MarkdownText();
  const view = { element, source, draw };

  function draw() {
    const blocks = source.blocks.map((tokens, place) => ({ tokens, place }));
    patch(
      element,
      blocks,
      ({ place }) => place,
      () => h("div"),
      drawBlock,
    );
  }

  function show(text) {
    if (text === source.text) return;
    source.text = text;
    draw();
    waiting.add(view);
    if (!asking) askUntilDone();
  }

  return { element, show };
}

async function askUntilDone() {
  asking = true;
  // The first pause only lets the caller finish drawing, so that a whole transcript is one request.
  for (let pause = 0; waiting.size || pause;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const batch = nextBatch();
    pause = batch.length && (await ask(batch));
  }
  asking = false;
}

/** The newest first, since a thread opens at its end. */
function nextBatch() {
  const batch = [];
  let room = MOST_CHARACTERS;
  for (const view of [...waiting].reverse()) {
    if (!view.element.isConnected) waiting.delete(view);
    else if (batch.length < MOST_TEXTS) {
      const piece = view.source.nextPiece();
      if (piece.text.length > room) continue;
      room -= piece.text.length;
      batch.push({ view, piece });
    }
  }
  return batch;
}

/** Returns how long to pause before the next request. */
async function ask(batch) {
  let pause = PAUSE_MS;
  try {
    // The server would refuse half a surrogate pair, which a stream can end in.
    const replies = await api.post("markdown", {
      texts: batch.map(({ piece }) => piece.text.toWellFormed()),
    });
    replies.forEach((blocks, index) => {
      const { view, piece } = batch[index];
      view.source.take(piece, blocks);
      if (view.source.isParsed) waiting.delete(view);
      // One long table or listing is sent whole each time, and so less often.
      pause = Math.max(pause, view.source.unsettledLength / CHARACTERS_PER_MS);
    });
  } catch (error) {
    for (const { view } of batch) {
      view.source.showsRest = true;
      if (!error.transient) waiting.delete(view);
    }
    pause = Math.max(RETRY_MS, (error.retryAfter ?? 0) * 1000);
  }
  for (const { view } of batch) {
    view.element.classList.remove("unparsed");
    view.draw();
  }
  return pause;
}

function drawBlock(node, { tokens }) {
  const before = shownTokens.get(node);
  shownTokens.set(node, tokens);
  if (before !== tokens && !same(before, tokens)) morph(node, nodesOf(tokens));
}

function nodesOf(tokens) {
  const open = [{ children: [] }];
  for (const token of tokens) {
    if (typeof token === "string") open.at(-1).children.push(token);
    else if (token) open.push({ ...token, children: [] });
    else open.at(-2).children.push(elementOf(open.pop()));
  }
  return open[0].children;
}

function elementOf({ tag, href, start, align, children }) {
  if (tag === "a") return link(href, children.length ? children : href);
  if (tag === "pre") return code(children);
  if (tag === "table") return h("div", { class: "scroll", tabindex: 0 }, h("table", null, children));
  // The page's own headings are h1 and h2.
  if (/^h\d$/.test(tag)) return h(`h${Math.min(6, Number(tag[1]) + 2)}`, null, children);
  return h(TAGS.has(tag) ? tag : "span", { start, class: align }, children);
}
