// A message whose sending failed may have arrived all the same. Sent again, it must be the same request.

/** randomUUID exists only on https and localhost. */
const newId = () =>
  "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replaceAll("x", () =>
    (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16),
  );

/** The last message of one composer that the server hasn't confirmed. Like a draft, it outlasts a reload. */
export function unconfirmed(draftKey) {
  const place = `threadkeep.unconfirmed ${draftKey}`;

  /** Adds `id`, and `firstId`, which also stays while the text is changed between tries. */
  function identify(message) {
    const last = JSON.parse(sessionStorage.getItem(place));
    if (last?.typed === message.typed && last.stepping === message.stepping) return last;
    const id = newId();
    const identified = { ...message, id, firstId: last?.firstId ?? id };
    sessionStorage.setItem(place, JSON.stringify(identified));
    return identified;
  }

  return { identify, forget: () => sessionStorage.removeItem(place) };
}
