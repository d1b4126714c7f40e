import { Client } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { useEffect, useMemo, useState } from "react";
import type { Message } from "./Bubble";
import { Chat, type Connection } from "./Chat";
import { type Approval, useWaiting } from "./waiting";

/** A message's id is its key, so sending it again starts no second run. */
function onRequest(url: URL, init: RequestInit): RequestInit {
  const key = url.pathname.endsWith("/runs/stream") && JSON.parse(init.body as string).input?.messages[0].id;
  return key ? { ...init, headers: { ...init.headers, "Idempotency-Key": key } } : init;
}

/** The same page on the older hook, which speaks `/runs/stream`. */
export function OlderApp(props: Connection) {
  const { apiUrl, assistantId, threadId } = props;
  const client = useMemo(() => new Client({ apiUrl, onRequest }), [apiUrl]);
  const [unconfirmed, setUnconfirmed] = useState<Message>();
  const [refusal, setRefusal] = useState<unknown>();
  const onCreated = () => setUnconfirmed(undefined);
  const stream = useStream({ ...props, client, onCreated, reconnectOnMount: true });
  const waiting = useWaiting(props, stream.isLoading);

  // A waiting message may have come from another tab. Its stream is what tells of the decision.
  const held = waiting.held.at(-1)?.run_id;
  useEffect(() => {
    if (held && !stream.isLoading) stream.joinStream(held);
  }, [held]);

  const send = (message: Message) => {
    setUnconfirmed(message);
    setRefusal(undefined);
    stream.submit({ messages: [message] });
  };

  const answer = async ({ interrupt_id, approval_id }: Approval, value: unknown) => {
    const command = { resume: { [interrupt_id]: value }, approval_id };
    setRefusal(undefined);
    // `submit` would queue the answer behind the message that waits for it.
    if (stream.isLoading) await client.runs.create(threadId, assistantId, { command }).catch(setRefusal);
    else await stream.submit(null, { command });
    waiting.refresh();
  };

  return (
    <Chat
      title={assistantId}
      messages={stream.messages}
      waiting={waiting}
      busy={stream.isLoading}
      error={refusal ?? stream.error}
      unconfirmed={unconfirmed}
      onSend={send}
      onAnswer={answer}
      onStop={stream.stop}
    />
  );
}
