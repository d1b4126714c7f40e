"""How far the current turn has come, read from the transcript, and whether it must stop."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from threadkeep.agent.request_note import record_of
from threadkeep.settings.agents import Limits

StopReason = Literal["max_steps", "token_budget", "usd_budget", "time_budget", "repeated_call"]

REASONS: dict[StopReason, str] = {
    "max_steps": "the limit on steps was reached",
    "token_budget": "the token budget was used up",
    "usd_budget": "the budget in money was used up",
    "time_budget": "the time budget was used up",
    "repeated_call": "the same call kept giving the same result",
}


@dataclass(frozen=True)
class Turn:
    messages: Sequence[AnyMessage]
    """Since the user's message, or since the last answer if that came later."""
    steps: int
    tokens: int
    usd: float
    seconds: float
    on_fallback: bool

    @classmethod
    def of(
        cls, transcript: Sequence[AnyMessage], seconds_since_reply: float, usd_since_reply: float = 0
    ) -> "Turn":
        start = len(transcript)
        while start and not _ends_a_turn(transcript[start - 1]):
            start -= 1
        replies = [message for message in transcript[start:] if isinstance(message, AIMessage)]
        last = record_of(replies[-1]) if replies else {}
        return cls(
            messages=transcript[start:],
            steps=len(replies),
            tokens=int(_number(last.get("turn_tokens"))),
            usd=_number(last.get("turn_usd")) + (usd_since_reply if replies else 0),
            seconds=_number(last.get("turn_seconds")) + (seconds_since_reply if replies else 0),
            on_fallback=last.get("fallback") is True,
        )

    def limit_reached(self, limits: Limits) -> StopReason | None:
        if self.steps >= limits.max_steps:
            return "max_steps"
        if limits.token_budget is not None and self.tokens >= limits.token_budget:
            return "token_budget"
        if limits.usd_budget is not None and self.usd >= limits.usd_budget:
            return "usd_budget"
        if limits.time_budget is not None and self.seconds >= limits.time_budget:
            return "time_budget"
        if self.steps >= limits.max_repeats and self._repeats() >= limits.max_repeats:
            return "repeated_call"
        return None

    def _repeats(self) -> int:
        """The most times that one call has given one result since anything new happened."""
        results = {m.tool_call_id: m for m in self.messages if isinstance(m, ToolMessage)}
        seen: set[tuple[str, bool]] = set()
        counts: Counter[tuple[str, bool]] = Counter()
        for reply in self.messages:
            if not isinstance(reply, AIMessage):
                continue
            outcomes = {
                _outcome(call["name"], call["args"], results[call["id"]])
                for call in reply.tool_calls
                if call["id"] in results
            }
            if not outcomes <= seen:
                seen |= outcomes
                counts.clear()
            counts.update(outcomes)
        # A failure gets one more go: withdrawing the one tool is gentler than ending the turn.
        return max((count - failed for (_, failed), count in counts.items()), default=0)


def _outcome(name: str, args: dict[str, Any], result: ToolMessage) -> tuple[str, bool]:
    # The excerpt of a long result quotes its call's id, for paging.
    content = str(result.content).replace(f'"{result.tool_call_id}"', "")
    return json.dumps([name, args, content], sort_keys=True, default=str), result.status == "error"


def _ends_a_turn(message: AnyMessage) -> bool:
    return isinstance(message, HumanMessage) or (isinstance(message, AIMessage) and not message.tool_calls)


def _number(value: object) -> float:
    # Callers can write the transcript, so a record may hold anything.
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0
