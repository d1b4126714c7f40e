import { isObject, same } from "../lib/json.js";

const hasIds = (list) =>
  list.every((item) => item?.id != null) && new Set(list.map(({ id }) => id)).size === list.length;

/** What differs, as `{path, before, after}`. A side is undefined where the value is absent. */
export function changes(before, after, path = "") {
  if (same(before, after)) return [];
  if (isObject(before) && isObject(after)) {
    const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
    const names = new Set([...old.keys(), ...now.keys()]);
    return [...names].flatMap((name) =>
      changes(old.get(name), now.get(name), path ? `${path}.${name}` : name),
    );
  }
  const isList =
    Array.isArray(after) && (Array.isArray(before) || (before === undefined && after.length > 0));
  return isList ? listChanges(before ?? [], after, path) : [{ path, before, after }];
}

/** By id where there are ids, so that removing one message doesn't show all later ones as changed. */
function listChanges(before, after, path) {
  const byId = hasIds(before) && hasIds(after);
  const keyed = (list) => new Map(list.map((item, index) => [byId ? item.id : index, { item, index }]));
  const [old, now] = [keyed(before), keyed(after)];
  const found = [...new Set([...old.keys(), ...now.keys()])].flatMap((key) => {
    const [was, is] = [old.get(key), now.get(key)];
    const place = `${path}[${(is ?? was).index}]`;
    return was && is
      ? changes(was.item, is.item, place)
      : [{ path: place, before: was?.item, after: is?.item }];
  });
  // The same items in another order.
  return found.length ? found : [{ path, before, after }];
}
