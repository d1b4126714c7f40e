// Signing in and out, and keeping one user's drafts from the next.

import * as api from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { attempt, labelled } from "./lib/widgets.js";

const USER = `threadkeep.user ${location.pathname}`;

/** Covers the page, which stays as it is, until the server accepts a key. Resolves to its holder. */
export function signIn() {
  const { promise, resolve } = Promise.withResolvers();
  const greeting = api.hasKey()
    ? "Your sign-in has expired. Sign in again to go on where you were."
    : "This server asks who you are. Your key stays in this tab until you close it.";
  api.setKey(null);
  const problems = h("div");
  const key = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    // A header can carry nothing else.
    pattern: "[ -~]+",
    title: "A key has only ASCII characters.",
  });

  async function check() {
    const given = key.value.trim();
    const caller = await api.callerOf(given).catch((error) => {
      if (error.status !== 401) throw error;
      throw new Error("The server didn't accept that key. It may be mistyped or have expired.");
    });
    api.setKey(given);
    cover.onclose = null;
    cover.close();
    cover.remove();
    resolve(caller);
  }

  function onsubmit(event) {
    event.preventDefault();
    attempt(form, problems, check);
  }

  const form = h(
    "form",
    { class: "card stack sign-in", onsubmit },
    h("h1", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Threadkeep"),
    h("p", { class: "muted" }, greeting),
    labelled("API key or token", key),
    problems,
    h("button", { class: "primary" }, "Sign in"),
  );
  const cover = h("dialog", { class: "cover centered", "aria-label": "Sign in", closedby: "none" }, form);
  // Where `closedby` isn't known, Escape closes it.
  cover.onclose = () => cover.showModal();
  document.body.append(cover);
  cover.showModal();
  return promise;
}

/** Makes the tab this caller's. Returns whether it was theirs before; if not, its drafts are gone. */
export function adopt({ user }) {
  const isSameUser = sessionStorage.getItem(USER) === JSON.stringify(user);
  if (!isSameUser) forgetDrafts();
  sessionStorage.setItem(USER, JSON.stringify(user));
  return isSameUser;
}

export function signOut() {
  api.setKey(null);
  forgetDrafts();
  show(document.body);
  // A reload also forgets what the modules have cached.
  location.replace(location.pathname);
}

function forgetDrafts() {
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith("threadkeep.") && !name.startsWith("threadkeep.key "))
      sessionStorage.removeItem(name);
  }
}
