import * as api from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { labelled, notice } from "./lib/widgets.js";

/** Replaces the page with a request for a key, and calls `then` once one is stored. */
export function signIn(then) {
  const refused = api.hasKey();
  api.setKey(null);
  const key = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    // A header can carry nothing else.
    pattern: "[ -~]+",
    title: "A key has only ASCII characters.",
  });

  function submit(event) {
    event.preventDefault();
    api.setKey(key.value.trim());
    then();
  }

  const form = h(
    "form",
    { class: "card stack sign-in", onsubmit: submit },
    h("h1", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Threadkeep"),
    h(
      "p",
      { class: "muted" },
      "This server asks who you are. Your key stays in this tab until you close it.",
    ),
    labelled("API key or token", key),
    refused && notice("bad", "The server didn't accept that key. It may be mistyped or have expired."),
    h("button", { class: "primary" }, "Sign in"),
  );
  show(document.body, h("main", { class: "centered" }, form));
  key.focus();
}
