// The frame around the four views: signing in, navigation, and the count of what waits.

import { chatView } from "./chat/view.js";
import { Pending } from "./inbox/pending.js";
import { inboxView } from "./inbox/view.js";
import { inspectorView } from "./inspector/view.js";
import * as api from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { button, empty, icon, iconButton, tickClocks } from "./lib/widgets.js";
import { signIn } from "./sign-in.js";
import { toolsView } from "./tools/view.js";
import { usageView } from "./usage/view.js";

const VIEWS = new Map([
  ["chat", ["Chat", chatView]],
  ["inbox", ["Inbox", inboxView]],
  ["inspector", ["Inspector", inspectorView]],
  ["tools", ["Tools", toolsView]],
  ["usage", ["Usage", usageView]],
]);
const THEME = "threadkeep.theme";
const ABOUT_A_THREAD = ["chat", "inspector"];

let session = new AbortController();

function restart() {
  session.abort();
  session = new AbortController();
  return session.signal;
}

async function start() {
  const signal = restart();
  try {
    const agents = await api.post("assistants/search", { limit: 1000, sort_by: "name", sort_order: "asc" });
    frame(agents, signal);
  } catch (error) {
    // Someone who only approves may not be allowed to list agents.
    if (error.status === 403) frame([], signal);
    else if (error.status !== 401) {
      const failure = empty("warning", "The console can't start", error.message);
      show(document.body, h("main", { class: "centered" }, failure, button("Try again", start, "primary")));
    }
  }
}

function frame(agents, signal) {
  const pending = new Pending(signal);
  const waiting = h("span", { class: "count" });
  const links = new Map(
    [...VIEWS].map(([name, [label]]) => [name, h("a", null, icon(name), label, name === "inbox" && waiting)]),
  );
  const offline = h("div", { class: "offline", role: "status" });
  const main = h("main", { tabindex: -1 });
  let view = new AbortController();
  let thread = "";
  let title = "";

  function count() {
    const size = pending.approvals?.length || "";
    show(waiting, size);
    document.title = `${size && `(${size}) `}${title} · Threadkeep`;
  }

  function route() {
    const [, given, place = ""] = /^#\/(\w+)(?:\/([\w-]+))?/.exec(location.hash) ?? [];
    const name = VIEWS.has(given) ? given : "chat";
    if (ABOUT_A_THREAD.includes(name)) thread = place;
    for (const [other, link] of links) {
      link.href = `#/${other}${thread && ABOUT_A_THREAD.includes(other) ? `/${thread}` : ""}`;
      link.ariaCurrent = other === name ? "page" : null;
    }
    view.abort();
    view = new AbortController();
    const [label, build] = VIEWS.get(name);
    title = label;
    count();
    show(main, build({ place, agents, pending, signal: AbortSignal.any([signal, view.signal]) }));
    // On a phone, focus in a text box would cover half the page with a keyboard.
    const first = matchMedia("(pointer: fine)").matches && main.querySelector("[data-first]");
    (first || main).focus();
  }

  const brand = h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Threadkeep");
  show(
    document.body,
    button("Skip to the content", () => main.focus(), "skip"),
    h(
      "header",
      { class: "top" },
      brand,
      h("nav", { "aria-label": "Views" }, [...links.values()]),
      api.hasKey() && button("Sign out", signOut, "quiet"),
      iconButton("theme", "Switch between light and dark", switchTheme),
    ),
    offline,
    main,
  );
  pending.addEventListener("change", count);
  api.connection.addEventListener(
    "offline",
    () => show(offline, "The server can't be reached. Trying again…"),
    { signal },
  );
  api.connection.addEventListener("online", () => show(offline), { signal });
  addEventListener("hashchange", route, { signal });
  route();
}

function signOut() {
  api.setKey(null);
  // A reload also forgets what the modules have cached.
  location.replace(location.pathname);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  localStorage.setItem(THEME, dataset.theme);
}

api.connection.addEventListener("unauthenticated", () => {
  // Several requests fail at once, and the later ones must not wipe what is being typed.
  if (!api.hasKey() && document.querySelector(".sign-in")) return;
  restart();
  signIn(start);
});
document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
setInterval(tickClocks, 1000);
start();
