const HIDDEN_SECONDS = 15;

/**
 * Runs `task` now, and again `seconds` after each end, until `signal` aborts. Two never overlap, so an older
 * reply can't overwrite a newer one. Returns a function that asks for a fresh run and waits for it.
 */
export function poll(task, { seconds, signal, onError }) {
  let timer;
  let last = Promise.resolve();
  let queued = null;

  async function run() {
    queued = null;
    clearTimeout(timer);
    if (signal.aborted) return;
    let wait = document.hidden ? HIDDEN_SECONDS : seconds;
    try {
      await task();
    } catch (error) {
      wait = Math.max(wait, error.retryAfter ?? 0);
      if (!signal.aborted) onError(error);
    }
    timer = setTimeout(now, wait * 1000);
  }

  function now() {
    queued ??= last = last.then(run);
    return queued;
  }

  document.addEventListener("visibilitychange", () => document.hidden || now(), { signal });
  now();
  return now;
}
