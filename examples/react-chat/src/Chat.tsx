import { type FormEvent, useEffect, useRef, useState } from "react";
import { Bubble, type Message } from "./Bubble";
import { Question } from "./Question";
import { type Approval, messagesOf, type Waiting } from "./waiting";

export interface Connection {
  apiUrl: string;
  assistantId: string;
  threadId: string | null;
  onThreadId: (id: string) => void;
}

interface Props {
  title: string;
  messages: Message[];
  waiting: Waiting;
  busy: boolean;
  error: unknown;
  /** The last message, until the server has said that it has it. */
  unconfirmed?: Message;
  onSend: (message: Message) => void;
  onAnswer: (approval: Approval, answer: unknown) => Promise<void>;
  onStop: () => void;
}

const SUGGESTIONS = ["List my notes", "Add a note trip: pack the charger", "Delete the groceries note"];

/** The id is also its idempotency key. `crypto.randomUUID` exists only on https and localhost. */
const newMessage = (content: string): Message => ({
  type: "human",
  content,
  id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
});

export function Chat({ title, messages, waiting, error, unconfirmed, onSend, onAnswer, ...props }: Props) {
  const [draft, setDraft] = useState("");
  const questions = waiting.approvals;
  const held = waiting.held.flatMap(messagesOf);
  const shown = messages.filter(({ id }) => !held.some((one) => one.id === id));
  const busy = props.busy || held.length > 0;
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => {
    end.current?.scrollIntoView();
  }, [messages, questions.length, held.length]);

  const send = (event: FormEvent) => {
    event.preventDefault();
    if (busy || !draft.trim()) return;
    onSend(newMessage(draft.trim()));
    setDraft("");
  };
  const fresh = new URLSearchParams(location.search);
  fresh.delete("thread");

  return (
    <div className="chat">
      <header>
        <h1>{title}</h1>
        <span role="status">{questions.length ? "Waiting for you" : busy ? "Working" : "Ready"}</span>
        <a href={`?${fresh}`}>New chat</a>
      </header>
      <main role="log">
        {messages.length === 0 && !busy && (
          <div className="welcome">
            <h2>What shall we do?</h2>
            <p>Reload whenever you like. The answer goes on, and approvals wait for you.</p>
            {SUGGESTIONS.map((text) => (
              <button key={text} onClick={() => onSend(newMessage(text))}>
                {text}
              </button>
            ))}
          </div>
        )}
        {shown.map((message, index) => (
          <Bubble key={message.id ?? index} message={message} />
        ))}
        {questions.map((one) => (
          <Question key={one.approval_id} value={one.value} onAnswer={(answer) => onAnswer(one, answer)} />
        ))}
        {held.map((message, index) => (
          <Bubble key={message.id ?? index} message={message} />
        ))}
        {held.length > 0 && <small>This is answered after the decision.</small>}
        {error != null && <p role="alert">{error instanceof Error ? error.message : JSON.stringify(error)}</p>}
        {error != null && unconfirmed && !busy && <button onClick={() => onSend(unconfirmed)}>Send again</button>}
        <div ref={end} />
      </main>
      <form onSubmit={send}>
        <input
          aria-label="Message"
          placeholder="Write a message"
          autoFocus
          value={draft}
          onChange={(event) => setDraft(event.target.value)}
        />
        {busy ? (
          <button key="stop" type="button" onClick={props.onStop}>
            Stop
          </button>
        ) : (
          <button key="send" className="primary" disabled={!draft.trim()}>
            Send
          </button>
        )}
      </form>
    </div>
  );
}
