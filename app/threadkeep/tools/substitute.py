"""The place where `threadkeep replay` puts a record in place of every tool's body.

The guard decides as it always does, and only what it would then run is swapped.
"""

from typing import Any, Protocol

from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.tools.rules import Rules


class Substitute(Protocol):
    def expect(self, rules: Rules) -> None:
        """A call of this tool has reached the guard."""

    async def result_of(self, request: ToolCallRequest, *, by_a_node: bool, wants_a_message: bool) -> Any:
        """What running the call would give or raise. `by_a_node`: no ToolNode is making it."""

    def value_of(self, key: str) -> Any:
        """What the function of `once(key, …)` would return or raise."""


# Not a context variable: a thread that inherits no context would then run the real thing.
_installed: list[Substitute] = []


def install(substitute: Substitute) -> None:
    """For the rest of this process's life, since a graph may leave work behind that outlives its run."""
    _installed.append(substitute)


def current() -> Substitute | None:
    return _installed[-1] if _installed else None
