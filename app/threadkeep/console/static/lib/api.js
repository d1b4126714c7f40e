// The HTTP API, found relative to this file so that any path prefix works.

import { parse } from "./json.js";

const ROOT = new URL("../../", import.meta.url);
const KEY = `threadkeep.key ${ROOT.pathname}`;

/** Emits `unauthenticated`, `online` and `offline`. */
export const connection = new EventTarget();

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => (key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY));

/** While the key is refused, requests wait for this. */
let signedInAgain = null;

/** Lets the requests go on that have waited since `unauthenticated`. */
export function carryOn() {
  signedInAgain?.resolve();
  signedInAgain = null;
}

export class ApiError extends Error {
  /** `status` is 0 when no reply came. `details` is the reply's body. */
  constructor(status, message, retryAfter = 0, details = {}) {
    super(message);
    Object.assign(this, { status, retryAfter, details });
  }

  get transient() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

async function request(key, method, path, { body, headers, signal } = {}) {
  let response;
  try {
    response = await fetch(new URL(path, ROOT), {
      method,
      signal,
      cache: "no-store",
      body: JSON.stringify(body),
      // Both, since a project's own auth handler may read either.
      headers: {
        ...(key && { "x-api-key": key, authorization: `Bearer ${key}` }),
        ...(body && { "content-type": "application/json" }),
        ...headers,
      },
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    connection.dispatchEvent(new Event("offline"));
    throw new ApiError(0, "The server can't be reached.");
  }
  connection.dispatchEvent(new Event("online"));
  if (response.ok) return response;
  const details = (await response.json().catch(() => null)) ?? {};
  const { status } = response;
  const message =
    typeof details.detail === "string" ? details.detail : `The server answered with status ${status}.`;
  throw new ApiError(status, message, Number(response.headers.get("retry-after")) || 0, details);
}

/** A request whose key is refused is sent again after the next sign-in, unless it is `once`. */
async function send(method, path, options = {}) {
  await signedInAgain?.promise;
  const key = sessionStorage.getItem(KEY);
  try {
    return await request(key, method, path, options);
  } catch (error) {
    if (error.status !== 401) throw error;
    // A slow refusal of the last key says nothing of the present one.
    if (!signedInAgain && key === sessionStorage.getItem(KEY)) {
      signedInAgain = Promise.withResolvers();
      connection.dispatchEvent(new Event("unauthenticated"));
    }
    if (options.once) throw error;
    return send(method, path, options);
  }
}

/** Whose key this is: `{user, display_name, roles}`. */
export const callerOf = async (key = sessionStorage.getItem(KEY)) =>
  (await request(key, "GET", "caller")).json();

/** A list is repeated, and what is null or empty is left out. */
function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const given = pairs.filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

async function json(method, path, body, headers) {
  const text = await (await send(method, path, { body, headers })).text();
  return text ? parse(text) : null;
}

export const get = (path, query) => json("GET", withQuery(path, query));
export const post = (path, body = {}, headers) => json("POST", path, body, headers);
export const patch = (path, body) => json("PATCH", path, body);
export const remove = (path) => json("DELETE", path);

/** Saves the reply as a file. A plain link couldn't send the key. */
export async function download(path, query, name) {
  const href = URL.createObjectURL(await (await send("GET", withQuery(path, query))).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Returns once the answer is accepted. The run goes on without this connection. */
export async function answer({ thread_id, interrupt_id, approval_id }, resume) {
  // A question that is asked again keeps its interrupt_id, so that alone could approve what nobody has read.
  const options = { body: { resume, interrupt_id, approval_id }, headers: { accept: "text/event-stream" } };
  // Signing in must not decide anything.
  await (await send("POST", `threads/${thread_id}/resume`, { ...options, once: true })).body.cancel();
}

/** Server-sent events after the id `after`. EventSource can't send a key. */
export async function* events(path, after, signal) {
  const response = await send("GET", path, { headers: { "last-event-id": after }, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const frames = (pending + read.value).split("\n\n");
    pending = frames.pop();
    for (const frame of frames) {
      const fields = Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/s, 2)));
      if (fields.event) yield { name: fields.event, data: parse(fields.data), id: fields.id };
    }
  }
}
