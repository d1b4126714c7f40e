import { useStream } from "@langchain/langgraph-sdk/react";
import { Chat, type Connection } from "./Chat";

/** The same page on the older hook, which speaks `/runs/stream`. */
export function OlderApp(props: Connection) {
  const stream = useStream({ ...props, reconnectOnMount: true });

  return (
    <Chat
      title={props.assistantId}
      messages={stream.messages}
      interrupts={stream.interrupts}
      busy={stream.isLoading}
      error={stream.error}
      onSend={(content) => stream.submit({ messages: [{ type: "human", content }] })}
      onAnswer={(id, answer) => stream.submit(null, { command: { resume: { [id]: answer } } })}
      onStop={stream.stop}
    />
  );
}
