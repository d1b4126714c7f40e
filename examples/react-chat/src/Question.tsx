import { useState } from "react";

interface ToolApproval {
  type: "tool_approval";
  name: string;
  args: unknown;
}

function isToolApproval(value: unknown): value is ToolApproval {
  return (value as ToolApproval | null)?.type === "tool_approval";
}

/** A tool call that waits for approval, or any other `interrupt()`, which is answered with text. */
export function Question({ value, onAnswer }: { value: unknown; onAnswer: (answer: unknown) => void }) {
  const [text, setText] = useState("");
  if (isToolApproval(value)) {
    return (
      <section className="question">
        <h2>Run {value.name}?</h2>
        <pre>{JSON.stringify(value.args, null, 2)}</pre>
        <button className="primary" onClick={() => onAnswer({ type: "approve" })}>
          Approve
        </button>
        <button onClick={() => onAnswer({ type: "reject" })}>Reject</button>
      </section>
    );
  }
  return (
    <section className="question">
      <pre>{typeof value === "string" ? value : JSON.stringify(value, null, 2)}</pre>
      <input aria-label="Answer" value={text} onChange={(event) => setText(event.target.value)} />
      <button className="primary" onClick={() => onAnswer(text)}>
        Answer
      </button>
    </section>
  );
}
