"""Puts a guarded call's questions to a person, and finds the decision that was made for each.

LangGraph hands answers to `interrupt()` by position, and a thread's owner can change which question stands at
a position. So under a server a question's id is derived from its call, and its decision comes from the
approvals table. Position still counts without a server, and for a call that an earlier release paused.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

from threadkeep.approvals import binding, deciders
from threadkeep.approvals.records import Approval
from threadkeep.graphs.scope import RunScope, current_scope
from threadkeep.json_schema import Schema
from threadkeep.tools.ledger import Entry, digest
from threadkeep.wire import Json

# These start nothing, so a policy that has since become stricter has no quarrel with them.
_HARMLESS = ("reject", "skip")


@dataclass
class Asking:
    """The questions of one call, in one pass through its node."""

    entry: Entry
    approval_ids: list[int] = field(default_factory=list)
    """Of the decisions on which the call rests."""

    def pass_over(self, question: Json, schema: Callable[[], Schema]) -> None:
        """For a question that was settled in an earlier pass, whose answer may still take up a position."""
        if self.entry.by_position:
            interrupt(question, response_schema=schema())

    async def decision(
        self, label: Any, question: Json, schema: Callable[[], Schema], *, is_new: bool
    ) -> Any:
        """Pauses the graph unless someone whom the question's `policy` allows has decided it.

        `label` tells it from the call's other questions. One that `is_new` has never been put before.
        """
        scope = current_scope.get()
        answer = interrupt(question, response_schema=schema()) if self.entry.by_position else None
        if scope is None:
            return answer
        interrupt_id = digest(self.entry.key, label).hex
        approval = None if is_new and answer is None else await self._find(scope, interrupt_id, question)
        if approval is None or not self._stands(approval, question):
            raise GraphInterrupt((Interrupt(question, interrupt_id, response_schema=schema()),))
        self.approval_ids.append(approval.approval_id)
        return approval.decision

    async def _find(self, scope: RunScope, interrupt_id: str, question: Json) -> Approval | None:
        call = digest(self.entry.key, scope.setting)
        if self.entry.by_position:
            return await scope.fenced(
                lambda conn: binding.take_by_question(conn, scope.thread_id, question, call)
            )
        return await scope.fenced(
            lambda conn: binding.take(conn, scope.thread_id, scope.run_id, interrupt_id, call)
        )

    def _stands(self, approval: Approval, question: Json) -> bool:
        if not isinstance(approval.decision, dict):
            return False
        has_acted = question["type"] == "tool_approval" and self.entry.starts > 0
        return (
            has_acted
            or approval.decision.get("type") in _HARMLESS
            or deciders.was_entitled(approval, question.get("policy") or {})
        )
