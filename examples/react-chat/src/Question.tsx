import { useState } from "react";

interface ToolApproval {
  type: "tool_approval";
  name: string;
  args: unknown;
  /** A warning, such as that this call has run before. */
  problem?: string;
}

interface Props {
  value: unknown;
  onAnswer: (answer: unknown) => Promise<void>;
}

function isToolApproval(value: unknown): value is ToolApproval {
  return (value as ToolApproval | null)?.type === "tool_approval";
}

/** A tool call that waits for approval, or any other `interrupt()`, which is answered with text. */
export function Question({ value, onAnswer }: Props) {
  const [text, setText] = useState("");
  const [isSending, setIsSending] = useState(false);
  const answer = (given: unknown) => {
    setIsSending(true);
    onAnswer(given).finally(() => setIsSending(false));
  };
  if (isToolApproval(value)) {
    return (
      <section className="question">
        <h2>Run {value.name}?</h2>
        {value.problem && <p>{value.problem}</p>}
        <pre>{JSON.stringify(value.args, null, 2)}</pre>
        <button className="primary" disabled={isSending} onClick={() => answer({ type: "approve" })}>
          Approve
        </button>
        <button disabled={isSending} onClick={() => answer({ type: "reject" })}>
          Reject
        </button>
      </section>
    );
  }
  return (
    <section className="question">
      <pre>{typeof value === "string" ? value : JSON.stringify(value, null, 2)}</pre>
      <input aria-label="Answer" value={text} onChange={(event) => setText(event.target.value)} />
      <button className="primary" disabled={isSending} onClick={() => answer(text)}>
        Answer
      </button>
    </section>
  );
}
