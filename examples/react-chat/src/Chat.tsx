import { type FormEvent, useEffect, useRef, useState } from "react";
import { Bubble, type Message } from "./Bubble";
import { Question } from "./Question";

export interface Connection {
  apiUrl: string;
  assistantId: string;
  threadId: string | null;
  onThreadId: (id: string) => void;
}

interface Props {
  title: string;
  messages: Message[];
  interrupts: { id?: string; value?: unknown }[];
  busy: boolean;
  error: unknown;
  onSend: (text: string) => void;
  onAnswer: (interruptId: string, answer: unknown) => void;
  onStop: () => void;
}

const SUGGESTIONS = ["List my notes", "Add a note trip: pack the charger", "Delete the groceries note"];

export function Chat({ title, messages, interrupts, busy, error, onSend, onAnswer, onStop }: Props) {
  const [draft, setDraft] = useState("");
  // The older hook also lists a stopped run as an interrupt, which has no id and asks nothing.
  const questions = busy ? [] : interrupts.filter(({ id }) => id);
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => {
    end.current?.scrollIntoView();
  }, [messages, questions.length]);

  const send = (event: FormEvent) => {
    event.preventDefault();
    if (busy || !draft.trim()) return;
    onSend(draft.trim());
    setDraft("");
  };
  const fresh = new URLSearchParams(location.search);
  fresh.delete("thread");

  return (
    <div className="chat">
      <header>
        <h1>{title}</h1>
        <span role="status">{busy ? "Working" : questions.length ? "Waiting for you" : "Ready"}</span>
        <a href={`?${fresh}`}>New chat</a>
      </header>
      <main role="log">
        {messages.length === 0 && !busy && (
          <div className="welcome">
            <h2>What shall we do?</h2>
            <p>Reload whenever you like. The answer goes on, and approvals wait for you.</p>
            {SUGGESTIONS.map((text) => (
              <button key={text} onClick={() => onSend(text)}>
                {text}
              </button>
            ))}
          </div>
        )}
        {messages.map((message, index) => (
          <Bubble key={message.id ?? index} message={message} />
        ))}
        {questions.map(({ id, value }) => (
          <Question key={id} value={value} onAnswer={(answer) => onAnswer(id!, answer)} />
        ))}
        {error != null && <p role="alert">{error instanceof Error ? error.message : JSON.stringify(error)}</p>}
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
          <button key="stop" type="button" onClick={onStop}>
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
