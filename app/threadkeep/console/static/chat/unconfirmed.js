// What was sent and may be needed again. Like a draft, it outlasts a reload.

import { same } from "../lib/json.js";

/** randomUUID exists only on https and localhost. */
const newId = () =>
  "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replaceAll("x", () =>
    (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16),
  );

export const kept = (place) => ({
  read: () => JSON.parse(sessionStorage.getItem(place)),
  write: (value) => sessionStorage.setItem(place, JSON.stringify(value)),
  forget: () => sessionStorage.removeItem(place),
});

/** A composer's last message that the server hasn't confirmed. It may have arrived all the same. */
export function unconfirmed(draftKey) {
  const { read, write, forget } = kept(`threadkeep.unconfirmed ${draftKey}`);

  /**
   * Adds `id`, and `firstId`, which also stays while the text is changed between tries.
   * A message that is sent again gives the same request, so that it runs once.
   */
  function identify(message) {
    const last = read();
    if (last?.typed.trim() === message.typed.trim() && same(last.more, message.more)) return last;
    const id = newId();
    const identified = { ...message, id, firstId: last?.firstId ?? id };
    write(identified);
    return identified;
  }

  return { identify, read, forget };
}

/** The input of a thread's last run, until that has ended. Only the graph can tell whether it takes it. */
export const untried = (threadId) => kept(`threadkeep.untried ${threadId}`);
