// The current hook has no option for `idempotency_key` or `approval_id`, so they are added on the way out.

/** By interrupt id, the approval that the user last decided. */
export const decided = new Map<string, number>();

function completed(text: string): string {
  const command = JSON.parse(text);
  const { method, params } = command;
  if (method === "run.start") params.idempotency_key = params.input.messages[0].id;
  if (method === "input.respond") params.approval_id = decided.get(params.interrupt_id);
  return JSON.stringify(command);
}

export const commandFetch: typeof fetch = (url, init) =>
  fetch(url, `${url}`.endsWith("/commands") ? { ...init, body: completed(init?.body as string) } : init);

export function webSocketFactory(url: string): WebSocket {
  const socket = new WebSocket(url);
  const send = socket.send.bind(socket);
  socket.send = (text) => send(completed(text as string));
  return socket;
}
