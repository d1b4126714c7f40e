// A graph drawn in layers, from top to bottom.

import { h, svg } from "../lib/dom.js";
import { clipped } from "../lib/format.js";

const [HEIGHT, ROW, GAP, MARGIN, CORNER, LETTER] = [30, 68, 22, 42, 6, 7.4];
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
  const layers = layersOf(
    nodes.map(({ id }) => id),
    edges,
  );
  const boxes = nodes.map(({ id }) => {
    const label = ENDS.get(id) ?? clipped(String(id), 28);
    return {
      id,
      label,
      layer: layers.get(id),
      width: Math.max(64, label.length * LETTER + 26),
      y: layers.get(id) * ROW,
    };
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

/** A line through the points, which differ in x or in y, with its corners rounded. */
function rounded(points) {
  const toward = ([x, y], [toX, toY]) => [x + CORNER * Math.sign(toX - x), y + CORNER * Math.sign(toY - y)];
  const corners = points
    .slice(1, -1)
    .map((point, index) => `L${toward(point, points[index])} Q${point} ${toward(point, points[index + 2])}`);
  return `M${points[0]} ${corners.join(" ")} L${points.at(-1)}`;
}

/** An edge that skips layers goes round them on the left, and one that leads back, on the right. */
function route(from, to, boxes) {
  const [out, into] = [from.y + HEIGHT / 2, to.y - HEIGHT / 2 - 1];
  if (to.layer === from.layer + 1) {
    return `M${from.x},${out} C${from.x},${out + 20} ${to.x},${into - 20} ${to.x},${into}`;
  }
  const side = to.layer > from.layer ? -1 : 1;
  const passed = from === to ? [from] : boxes.filter(({ y }) => (y - out) * (y - into) < 0);
  const widest = Math.max(...[from, to, ...passed].map(({ x, width }) => side * x + width / 2));
  // Longer edges take lanes further out.
  const lane = side * (widest + Math.min(MARGIN - 2, 10 + 7 * Math.abs(to.layer - from.layer)));
  const [fromX, toX] = [from.x + side * 16, to.x + side * 16];
  return rounded([
    [fromX, out],
    [fromX, out + 9],
    [lane, out + 9],
    [lane, into - 15],
    [toX, into - 15],
    [toX, into],
  ]);
}

export function drawGraph(graph, { current, selected }) {
  const byId = boxesOf(graph);
  const boxes = [...byId.values()];
  const half = Math.max(...boxes.map(({ x, width }) => Math.abs(x) + width / 2)) + MARGIN;
  const height = Math.max(...boxes.map(({ y }) => y)) + HEIGHT + 16;
  const head = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto",
  };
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
      svg("rect", {
        x: x - width / 2,
        y: y - HEIGHT / 2,
        width,
        height: HEIGHT,
        rx: ENDS.has(id) ? HEIGHT / 2 : 7,
      }),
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
    h(
      "div",
      { class: "scroll" },
      svg(
        "svg",
        { role: "img", "aria-label": label, viewBox, width: 2 * half, height },
        marker,
        edges,
        nodes,
      ),
    ),
    h(
      "figcaption",
      { class: "muted" },
      h("span", { class: "key current" }),
      "now",
      h("span", { class: "key selected" }),
      "chosen step",
    ),
  );
}
