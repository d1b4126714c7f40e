// The frame around the views: signing in, navigation, and the count of what waits.

import { chatView } from "./chat/view.js";
import { approvalView } from "./inbox/approval-page.js";
import { Pending } from "./inbox/pending.js";
import { inboxView } from "./inbox/view.js";
import { inspectorView } from "./inspector/view.js";
import * as api from "./lib/api.js";
import { h, setText, show } from "./lib/dom.js";
import { number } from "./lib/format.js";
import { button, empty, icon, iconButton, tickClocks } from "./lib/widgets.js";
import { adopt, signIn, signOut } from "./sign-in.js";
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

async function start() {
  try {
    const caller = await api
      .callerOf()
      .catch((error) => (error.status === 401 ? signIn() : Promise.reject(error)));
    adopt(caller);
    const agents = await api
      .post("assistants/search", { limit: 1000, sort_by: "name", sort_order: "asc" })
      // Someone who only approves may not be allowed to list agents.
      .catch((error) => (error.status === 403 ? [] : Promise.reject(error)));
    frame(caller, agents);
  } catch (error) {
    const failure = empty("warning", "The console can't start", error.message);
    show(document.body, h("main", { class: "centered" }, failure, button("Try again", start, "primary")));
  }
}

function frame(caller, agents) {
  // Never aborted: another user gets a fresh page.
  const pending = new Pending(new AbortController().signal);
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
    const size = pending.count ? number(pending.count) : "";
    show(waiting, size);
    document.title = `${size && `(${size}) `}${title} · Threadkeep`;
  }

  function route() {
    const [, given, place = ""] = /^#\/(\w+)(?:\/([\w-]+))?/.exec(location.hash) ?? [];
    const isOneApproval = given === "approvals" && place;
    const name = given === "approvals" ? "inbox" : VIEWS.has(given) ? given : "chat";
    if (ABOUT_A_THREAD.includes(name)) thread = place;
    for (const [other, link] of links) {
      link.href = `#/${other}${thread && ABOUT_A_THREAD.includes(other) ? `/${thread}` : ""}`;
      link.ariaCurrent = other === name ? "page" : null;
    }
    view.abort();
    view = new AbortController();
    const [label, build] = isOneApproval ? [`Request ${place}`, approvalView] : VIEWS.get(name);
    title = label;
    count();
    show(main, build({ place, agents, caller, pending, signal: view.signal }));
    main.scrollTop = 0;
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
      caller.user !== null && signedInAs(caller),
      api.hasKey() && button("Sign out", signOut, "quiet"),
      iconButton("theme", "Switch between light and dark", switchTheme),
    ),
    offline,
    main,
  );
  pending.addEventListener("change", count);
  api.connection.addEventListener("offline", () =>
    setText(offline, "The server can't be reached. Trying again…"),
  );
  api.connection.addEventListener("online", () => show(offline));
  addEventListener("hashchange", route);
  route();
}

function signedInAs({ display_name, roles }) {
  const held = roles.join(", ") || "no role";
  return h(
    "p",
    { class: "caller", title: `Signed in as ${display_name} (${held})` },
    h("strong", null, display_name),
    h("small", { class: "muted" }, held),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  localStorage.setItem(THEME, dataset.theme);
}

api.connection.addEventListener("unauthenticated", async () => {
  const isSameUser = adopt(await signIn());
  if (isSameUser) return api.carryOn();
  show(document.body);
  location.reload();
});
// Back could otherwise bring up a page as its last user left it.
addEventListener("pageshow", (event) => event.persisted && location.reload());
document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
setInterval(tickClocks, 1000);
start();
