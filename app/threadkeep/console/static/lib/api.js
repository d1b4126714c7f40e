// The HTTP API, found relative to this file so that any path prefix works.

import { parse } from "./json.js";

const ROOT = new URL("../../", import.meta.url);
const KEY = `threadkeep.key ${ROOT.pathname}`;

/** Emits `unauthenticated`, `online` and `offline`. */
export const connection = new EventTarget();

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => (key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY));

export class ApiError extends Error {
  /** `status` is 0 when no reply came. */
  constructor(status, message, retryAfter = 0) {
    super(message);
    Object.assign(this, { status, retryAfter });
  }

  get transient() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

async function send(method, path, { body, headers, signal } = {}) {
  const key = sessionStorage.getItem(KEY);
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
  if (response.status === 401) connection.dispatchEvent(new Event("unauthenticated"));
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The server answered with status ${response.status}.`;
  throw new ApiError(response.status, message, Number(response.headers.get("retry-after")) || 0);
}

async function json(method, path, body, headers) {
  const text = await (await send(method, path, { body, headers })).text();
  return text ? parse(text) : null;
}

export const get = (path, query) => json("GET", query ? `${path}?${new URLSearchParams(query)}` : path);
export const post = (path, body = {}, headers) => json("POST", path, body, headers);
export const patch = (path, body) => json("PATCH", path, body);
export const remove = (path) => json("DELETE", path);

/** Returns once the answer is accepted. The run goes on without this connection. */
export async function answer({ thread_id, interrupt_id, approval_id }, resume) {
  // A question that is asked again keeps its interrupt_id, so that alone could approve what nobody has read.
  const options = { body: { resume, interrupt_id, approval_id }, headers: { accept: "text/event-stream" } };
  await (await send("POST", `threads/${thread_id}/resume`, options)).body.cancel();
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
