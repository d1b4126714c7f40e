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

const patched = new WeakMap();

/**
 * Makes the children of `parent` match `items`, in place. `create(item)` makes the node for a new `key(item)`, and
 * `update(node, item)` is called for every item, new ones too. A node lives as long as its key, so it keeps its focus,
 * selection, scroll position and open state. Keys must be unique, and `parent` holds nothing else.
 */
export function patch(parent, items, key, create, update) {
  const before = patched.get(parent) ?? new Map();
  const after = new Map();
  for (const item of items) {
    const node = before.get(key(item)) ?? create(item);
    after.set(key(item), node);
    update?.(node, item);
  }
  patched.set(parent, after);
  arrange(parent, new Set(after.values()));
}

function arrange(parent, nodes) {
  for (const child of [...parent.childNodes]) if (!nodes.has(child)) child.remove();
  const staying = [...nodes].filter((node) => node.parentNode === parent);
  const reordered = [...parent.childNodes].some((child, index) => child !== staying[index]);
  // A node that is moved loses its scroll position, focus and selection. The first can be put back. For the others,
  // the node in use stays where it is, and the rest move around it.
  const scrolled = reordered
    ? [...parent.querySelectorAll("*")].filter((each) => each.scrollTop || each.scrollLeft)
    : [];
  const offsets = scrolled.map((each) => [each.scrollLeft, each.scrollTop]);
  const used = reordered ? [document.activeElement, getSelection().anchorNode] : [];
  const inUse = used.map((inner) => staying.find((node) => node.contains(inner))).find(Boolean);
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place || node === inUse) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
  scrolled.forEach((each, index) => each.scrollTo(...offsets[index]));
}

/** Sets a node's text. Only what differs is rewritten, so a selection in the part before it stays. */
export function setText(node, text) {
  const leaf = node instanceof Text ? node : node.childNodes.length === 1 && node.firstChild;
  if (!(leaf instanceof Text)) node.textContent = text;
  else if (leaf.data !== text) {
    let same = 0;
    while (same < text.length && leaf.data[same] === text[same]) same++;
    leaf.replaceData(same, leaf.length - same, text.slice(same));
  }
}

/**
 * Like `show`, but changes the present children, by position, until they look like the given ones. Nodes of the same tag
 * stay, with their listeners and `open`, so it suits what is only read. Give anything that acts a key, with `patch`.
 */
export function morph(element, ...children) {
  const wanted = [...show(document.createDocumentFragment(), children).childNodes];
  const present = [...element.childNodes];
  wanted.forEach((fresh, index) => {
    const node = present[index];
    if (!node) element.append(fresh);
    else if (node.nodeName !== fresh.nodeName) node.replaceWith(fresh);
    else if (node instanceof Text) setText(node, fresh.data);
    else if (!node.isEqualNode(fresh)) {
      for (const name of node.getAttributeNames())
        if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
      for (const { name, value } of fresh.attributes) {
        if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
      }
      morph(node, [...fresh.childNodes]);
    }
  });
  for (const node of present.slice(wanted.length)) node.remove();
  return element;
}
