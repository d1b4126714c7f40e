import { useCallback, useEffect, useState } from "react";
import type { Message } from "./Bubble";
import type { Connection } from "./Chat";

/** An entry of `GET /approvals`. */
export interface Approval {
  approval_id: number;
  interrupt_id: string;
  value: unknown;
  holds_messages: boolean;
}

interface HeldRun {
  run_id: string;
  kwargs: { input?: { messages?: unknown } };
}

export interface Waiting {
  approvals: Approval[];
  /** Under `on_message: wait`, the runs that start after the decision. */
  held: HeldRun[];
}

const NOTHING: Waiting = { approvals: [], held: [] };
const POLL_MS = 2000;

export const messagesOf = ({ kwargs }: HeldRun): Message[] =>
  Array.isArray(kwargs.input?.messages) ? kwargs.input.messages : [];

/**
 * What waits on the thread, oldest first. The hooks' own `interrupts` won't do: they have no `approval_id`,
 * they vanish while a message waits, and they stay after someone else has decided.
 */
export function useWaiting({ apiUrl, threadId }: Connection, busy: boolean) {
  const [waiting, setWaiting] = useState(NOTHING);
  const [turn, setTurn] = useState(0);
  const refresh = useCallback(() => setTurn((last) => last + 1), []);

  useEffect(() => {
    if (!threadId) return;
    let isCurrent = true;
    let timer: number;

    async function list<Item>(path: string): Promise<Item[]> {
      const response = await fetch(`${apiUrl}/${path}`);
      if (!response.ok) throw new Error(response.statusText);
      return (await response.json()).reverse();
    }

    async function load() {
      const approvals = await list<Approval>(`approvals?thread_id=${threadId}`);
      const holds = approvals.some((one) => one.holds_messages);
      const held = holds ? await list<HeldRun>(`threads/${threadId}/runs?status=pending`) : [];
      if (isCurrent) setWaiting({ approvals, held });
    }

    // After a failure, the next turn tries again.
    load()
      .catch(() => {})
      .then(() => isCurrent && (timer = setTimeout(refresh, POLL_MS)));
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [apiUrl, threadId, busy, turn, refresh]);

  return { ...waiting, refresh };
}
