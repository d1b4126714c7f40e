// Chat pages on the official client, which verifies every stream. One JSON line in, one out, in any order.
import { createInterface } from "node:readline";
import { format } from "node:util";
import { HttpAgent } from "@ag-ui/client";

const agents = new Map();
const warnings = [];
// The client warns of fields that it strips, and of events that it can't apply.
console.warn = (...parts) => warnings.push(format(...parts));
console.error = () => {};

async function turn({ page, url, key, threadId, messages, add = [], state, abortOn, ...parameters }) {
  if (!agents.has(page)) agents.set(page, new HttpAgent({ url, threadId, headers: { "x-api-key": key } }));
  const agent = agents.get(page);
  if (messages) agent.setMessages(messages);
  agent.addMessages(add);
  if (state) agent.setState(state);
  const shown = { events: [] };
  const onEvent = ({ event }) => {
    shown.events.push(event);
    if (event.type === abortOn) agent.abortRun();
  };
  try {
    shown.result = (await agent.runAgent(parameters, { onEvent })).result;
  } catch (error) {
    shown.failure = { status: error.status, text: error.payload?.message ?? String(error) };
  }
  const { messages: held, state: heldState, pendingInterrupts: interrupts } = agent;
  return { ...shown, messages: held, state: heldState, interrupts, warnings: warnings.splice(0) };
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { ticket, ...step } = JSON.parse(line);
  process.stdout.write(`${JSON.stringify({ ticket, ...(await turn(step)) })}\n`);
});
