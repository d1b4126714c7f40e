import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { OlderApp } from "./OlderApp";
import "./style.css";

const query = new URLSearchParams(location.search);
const apiUrl = import.meta.env.VITE_API_URL ?? "http://127.0.0.1:2024";
const assistantId = import.meta.env.VITE_ASSISTANT ?? "notes";

function Root() {
  // The thread's id lives in the address, so a reload or a second tab finds the same conversation.
  const [threadId, setThreadId] = useState(query.get("thread"));
  const onThreadId = (id: string) => {
    query.set("thread", id);
    history.replaceState(null, "", `?${query}`);
    setThreadId(id);
  };
  const connection = { apiUrl, assistantId, threadId, onThreadId };
  if (query.get("hook") === "older") return <OlderApp {...connection} />;
  return <App {...connection} transport={query.get("transport") === "websocket" ? "websocket" : "sse"} />;
}

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <Root />
  </StrictMode>,
);
