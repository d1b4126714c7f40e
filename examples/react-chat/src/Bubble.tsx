/** What the messages of both hooks have in common. */
export interface Message {
  id?: string;
  type: string;
  name?: string;
  content: string | { type: string; text?: unknown }[];
  tool_calls?: { id?: string; name: string; args: unknown }[];
}

function textOf({ content }: Message): string {
  if (typeof content === "string") return content;
  return content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

/** Everything is shown as plain text: a model's words are never markup. */
export function Bubble({ message }: { message: Message }) {
  const text = textOf(message);
  if (message.type === "tool") {
    return (
      <details className="tool">
        <summary>Result of {message.name ?? "the tool"}</summary>
        <pre>{text}</pre>
      </details>
    );
  }
  return (
    <>
      {text && <p className={`bubble ${message.type}`}>{text}</p>}
      {message.tool_calls?.map((call, index) => (
        <details className="tool" key={call.id ?? index}>
          <summary>Call to {call.name}</summary>
          <pre>{JSON.stringify(call.args, null, 2)}</pre>
        </details>
      ))}
    </>
  );
}
