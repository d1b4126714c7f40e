// A graph drawn in layers, from top to bottom.

import { h, svg } from "../lib/dom.js";
import { clipped } from "../lib/format.js";

const [HEIGHT, ROW, GAP, BOW, LETTER] = [30, 66, 22, 34, 7.4];
const ENDS = new Map([
  ["__start__", "start"],
  ["__end__", "end"],
]);

/** Each node's layer: its longest path from the start, leaving out the edges that close a circle. */
function layersOf(ids, edges) {
  const targets = (id) => edges.filter(({ source }) => source === id).map(({ target }) => target);
  const seen = new Set();
  const order = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    targets(id).forEach(visit);
    order.unshift(id);
  };
  ids.forEach(visit);
  const layers = new Map(ids.map((id) => [id, 0]));
  order.forEach((id, place) => {
    for (const target of targets(id).filter((one) => order.indexOf(one) > place)) {
      layers.set(target, Math.max(layers.get(target), layers.get(id) + 1));
    }
  });
  const others = [...layers].filter(([id]) => id !== "__end__").map(([, layer]) => layer);
  if (layers.has("__end__")) layers.set("__end__", Math.max(...others) + 1);
  return layers;
}

/** Boxes by id, each row centred on x = 0. */
function boxesOf({ nodes, edges }) {
  const layers = layersOf(nodes.map(({ id }) => id), edges);
  const boxes = nodes.map(({ id }) => {
    const label = ENDS.get(id) ?? clipped(String(id), 28);
    return { id, label, layer: layers.get(id), width: Math.max(64, label.length * LETTER + 26), y: layers.get(id) * ROW };
  });
  for (const layer of new Set(layers.values())) {
    const row = boxes.filter((box) => box.layer === layer);
    let left = -row.reduce((sum, { width }) => sum + width + GAP, -GAP) / 2;
    for (const box of row) {
      box.x = left + box.width / 2;
      left += box.width + GAP;
    }
  }
  return new Map(boxes.map((box) => [box.id, box]));
}

/** An edge that skips layers goes round them on the left, and one that leads back, on the right. */
function route(from, to, boxes) {
  if (from === to) {
    const x = from.x + from.width / 2;
    return `M${x - 18},${from.y - HEIGHT / 2} C${x - 18},${from.y - 42} ${x + 30},${from.y - 22} ${x + 1},${from.y - 8}`;
  }
  if (to.layer === from.layer + 1) {
    const [top, bottom] = [from.y + HEIGHT / 2, to.y - HEIGHT / 2];
    return `M${from.x},${top} C${from.x},${top + 20} ${to.x},${bottom - 20} ${to.x},${bottom - 1}`;
  }
  const side = to.layer > from.layer ? -1 : 1;
  const edgeOf = (box) => box.x + (side * box.width) / 2;
  const passed = boxes.filter(({ layer }) => (layer - from.layer) * (layer - to.layer) < 0);
  const far = side * (Math.max(...[from, to, ...passed].map((box) => side * edgeOf(box))) + BOW);
  return `M${edgeOf(from)},${from.y} C${far},${from.y} ${far},${to.y + 3} ${edgeOf(to) + side},${to.y + 3}`;
}

export function drawGraph(graph, { current, selected }) {
  const byId = boxesOf(graph);
  const boxes = [...byId.values()];
  const half = Math.max(...boxes.map(({ x, width }) => Math.abs(x) + width / 2)) + BOW;
  const height = Math.max(...boxes.map(({ y }) => y)) + HEIGHT + 8;
  const head = { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const edges = graph.edges.map(({ source, target, conditional }) =>
    svg("path", {
      class: conditional ? "edge conditional" : "edge",
      d: route(byId.get(source), byId.get(target), boxes),
      "marker-end": "url(#arrow)",
    }),
  );
  const nodes = boxes.map(({ id, label, x, y, width }) =>
    svg(
      "g",
      { class: `node${current.includes(id) ? " current" : ""}${selected.includes(id) ? " selected" : ""}` },
      svg("rect", { x: x - width / 2, y: y - HEIGHT / 2, width, height: HEIGHT, rx: ENDS.has(id) ? HEIGHT / 2 : 7 }),
      svg("text", { x, y }, label),
    ),
  );
  const now = boxes.filter(({ id }) => current.includes(id)).map(({ label }) => label);
  const label = `Nodes: ${boxes.map((box) => box.label).join(", ")}. Now at: ${now.join(", ") || "none"}.`;
  const viewBox = `${-half} ${-HEIGHT / 2 - 4} ${2 * half} ${height}`;
  const marker = svg("marker", head, svg("path", { d: "M0,0 L8,4 L0,8 z" }));
  return h(
    "figure",
    null,
    h("div", { class: "scroll" }, svg("svg", { role: "img", "aria-label": label, viewBox, width: 2 * half, height }, marker, edges, nodes)),
    h("figcaption", { class: "muted" }, h("span", { class: "key current" }), "now", h("span", { class: "key selected" }), "chosen step"),
  );
}
