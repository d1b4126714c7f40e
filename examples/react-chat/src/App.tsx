import { useStream } from "@langchain/react";
import { Chat, type Connection } from "./Chat";

/** The current hook, which speaks the thread protocol. */
export function App(props: Connection & { transport: "sse" | "websocket" }) {
  const stream = useStream(props);

  // The hook knows a run's id only if `submit` started it. After a reload or an answer, ask the server.
  const stop = async () => {
    await stream.stop();
    const { client, threadId } = stream;
    if (!threadId) return;
    for (const run of await client.runs.list(threadId, { status: "running" })) {
      // It fails if the run has ended meanwhile, which is just as good.
      await client.runs.cancel(threadId, run.run_id).catch(() => {});
    }
  };

  return (
    <Chat
      title={props.assistantId}
      messages={stream.messages}
      interrupts={stream.interrupts}
      busy={stream.isLoading}
      error={stream.error}
      onSend={(content) => stream.submit({ messages: [{ type: "human", content }] })}
      // A refusal, as when another tab answered first, also shows up as `stream.error`.
      onAnswer={(interruptId, answer) => stream.respond(answer, { interruptId }).catch(() => {})}
      onStop={stop}
    />
  );
}
