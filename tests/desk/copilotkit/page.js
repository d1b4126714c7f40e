// Stands for a CopilotKit page. Each line of input is one turn, and each line of output is what the page then has.

import { createInterface } from "node:readline";
import { LangGraphAgent } from "@ag-ui/langgraph";

const [deploymentUrl, langsmithApiKey, graphId, threadId] = process.argv.slice(2);
const agent = new LangGraphAgent({ deploymentUrl, langsmithApiKey, graphId, threadId, emitInterruptOutcome: true });

for await (const line of createInterface({ input: process.stdin })) {
  const { say, keep, ...parameters } = JSON.parse(line);
  // The adapter regenerates only for a shortened transcript with a message that the server doesn't have.
  const greeting = { id: "greeting", role: "assistant", content: "Welcome." };
  if (keep) agent.setMessages([greeting, ...agent.messages.slice(0, keep)]);
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
  console.log(JSON.stringify({ events, messages: agent.messages, interrupts: agent.pendingInterrupts }));
}
