// Building the page. A string only ever becomes a text node or an attribute's value.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return show(element, children);
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children. Lists are flattened, and false, null and "" are left out. */
export function show(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const drawn = new WeakMap();

/**
 * Makes the children match `rows`, each `{key, version, build}`. A row whose version is unchanged keeps its
 * node, and so its focus, selection and half-typed text.
 */
export function reconcile(parent, rows) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  let refocus;
  for (const { key, version, build } of rows) {
    const old = before.get(key);
    const stamp = JSON.stringify(version);
    const node = old && old.stamp === stamp ? old.node : build(old?.node);
    if (old && node !== old.node && old.node.contains(document.activeElement)) refocus = node;
    after.set(key, { stamp, node });
  }
  const kept = new Set([...after.values()].map(({ node }) => node));
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let place = parent.firstChild;
  for (const node of kept) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  drawn.set(parent, after);
  (refocus?.querySelector("summary, a, button") ?? refocus)?.focus({ preventScroll: true });
}

/** Shows what `build` returns, unless that version is shown already. */
export const redraw = (parent, version, build) => reconcile(parent, [{ key: "only", version, build }]);
