import { useStream } from "@langchain/react";
import { useEffect, useRef, useState } from "react";
import type { Message } from "./Bubble";
import { Chat, type Connection } from "./Chat";
import { commandFetch, decided, webSocketFactory } from "./commands";
import { type Approval, useWaiting } from "./waiting";

/** The current hook, which speaks the thread protocol. */
export function App(props: Connection & { transport: "sse" | "websocket" }) {
  const [unconfirmed, setUnconfirmed] = useState<Message>();
  const [repeatedRun, setRepeatedRun] = useState<string>();
  const isRepeat = useRef(false);
  const onCreated = ({ runId }: { runId: string }) => {
    setUnconfirmed(undefined);
    if (isRepeat.current) setRepeatedRun(runId);
  };
  const stream = useStream({ ...props, fetch: commandFetch, webSocketFactory, onCreated });
  const { client, threadId } = stream;
  const waiting = useWaiting(props, stream.isLoading);

  // A repeat may get a run that has ended already, and the hook would wait for that end for ever.
  useEffect(() => {
    if (!threadId || !repeatedRun) return;
    client.runs.join(threadId, repeatedRun).finally(() => stream.stop({ cancel: false }));
  }, [repeatedRun]);

  const send = (message: Message) => {
    isRepeat.current = message === unconfirmed;
    setUnconfirmed(message);
    stream.submit({ messages: [message] });
  };

  const answer = async ({ interrupt_id, approval_id }: Approval, value: unknown) => {
    decided.set(interrupt_id, approval_id);
    // A refusal, as when another tab answered first, also shows up as `stream.error`.
    await stream.respond(value, { interruptId: interrupt_id }).catch(() => {});
    waiting.refresh();
  };

  // The hook knows a run's id only if `submit` started it. After a reload or an answer, ask the server.
  const stop = async () => {
    await stream.stop();
    if (!threadId) return;
    for (const run of [...waiting.held, ...(await client.runs.list(threadId, { status: "running" }))]) {
      // It fails if the run has ended meanwhile, which is just as good.
      await client.runs.cancel(threadId, run.run_id).catch(() => {});
    }
    waiting.refresh();
  };

  return (
    <Chat
      title={props.assistantId}
      messages={stream.messages}
      waiting={waiting}
      busy={stream.isLoading}
      error={stream.error}
      unconfirmed={unconfirmed}
      onSend={send}
      onAnswer={answer}
      onStop={stop}
    />
  );
}
