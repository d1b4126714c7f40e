"""One intercepted call on its way through the guard.

It is known by its task, its tool and its arguments, since its id may be new on every pass.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast
from uuid import UUID

import structlog
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.graphs.scope import current_scope
from threadkeep.secrets import with_secrets_hidden
from threadkeep.tools.concurrency import Hold
from threadkeep.tools.failures import Handled
from threadkeep.tools.guard import Site, ToolGuard, in_progress
from threadkeep.tools.ledger import ApprovalRequest, Entry, Reason, digest
from threadkeep.tools.outside.frames import Frame, Unwind, guards_questions, innermost, inside
from threadkeep.tools.outside.requests import Intercepted
from threadkeep.tools.outside.task_pass import TaskPass, seated
from threadkeep.tools.results import ToolResult, answer
from threadkeep.tools.rules import Rules
from threadkeep.tools.substitute import Substitute
from threadkeep.tools.timed_run import Runner, async_runner, blocking_runner
from threadkeep.tools.transcript import ModelReply
from threadkeep.upstream.tool_hooks import DirectCall, Task

log = structlog.get_logger(__name__)

Hop = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Does work where the graph's code has made the call."""


@dataclass
class CallsOfAttempt:
    """The calls that one attempt has run. One that comes again is the graph's own retry."""

    returned: set[UUID] = field(default_factory=set)
    raised: set[UUID] = field(default_factory=set)


class OutsideCall(Site):
    as_written = True

    def __init__(
        self,
        guard: ToolGuard,
        memory: CallsOfAttempt,
        call: Intercepted,
        task: Task,
        current: TaskPass,
        hop: Hop,
        blocks: bool,
    ) -> None:
        self._guard, self._memory, self._call, self._task = guard, memory, call, task
        self._hop, self._blocks, self._frame = hop, blocks, innermost.get()
        self._rules: Rules | None = None
        self._record: Substitute | None = None

        # A tool that another calls is no call of the model's.
        outer = seat if (seat := seated.get()) and seat.task is current else None
        outer_key, self._is_nested = outer and outer.entry and outer.entry.key, outer is not None
        reply = None if outer else ModelReply.latest(call.messages)
        candidates = call.candidates(reply)
        self._siblings = reply.message.tool_calls if reply and candidates else []
        self._identity = digest(call.tool.name, call.args, self._place_among_equals(), outer_key).hex
        self._number = number = current.numbering.take(self._identity)
        is_a_second_run = number > 0 and call.call_id is not None
        the_models = candidates[number] if number < len(candidates) and not is_a_second_run else None

        self._seat = current.seat(self._siblings.index(the_models) if the_models else None)
        self._key = digest(current.step, current.stored_as, self._identity, number)
        place = (
            self._seat.order
            if the_models
            else current.numbering.place(call.tool.name, self._identity, number)
        )
        self._place = digest(call.tool.name, place, outer_key).hex
        self._call_id = call.call_id or (the_models and the_models["id"]) or self._key.hex[:24]
        self.has_identity = the_models is not None
        if isinstance(call.made, DirectCall):
            self.shares_its_task = True
        else:
            self.ends_its_step = len(self._siblings) == 1
            self.shares_its_task = not (call.made.is_alone or self.ends_its_step)

    def _place_among_equals(self) -> int:
        """Equal calls of one reply must each keep their own entry, whichever comes first."""
        call = self._call
        equal = [
            one["id"] for one in self._siblings if (one["name"], one["args"]) == (call.tool.name, call.args)
        ]
        return equal.index(call.call_id) if call.call_id in equal else 0

    async def result(self) -> Any:
        seat, current = self._seat, self._seat.task
        try:
            if current.is_closed:
                raise Unwind
            return await self._guarded()
        except BaseException as error:
            current.numbering.give_back(self._identity, self._number)
            if not isinstance(error, GraphInterrupt):
                self._memory.raised.add(seat.entry.key if seat.entry else self._key)
                raise
            current.note(seat, error.args[0])
            if self._frame:
                self._frame.note(guards_questions(error.args[0]))
            if self._is_nested:
                raise
        finally:
            current.end(seat)
        calls_in_task = (len(self._siblings) or None) if self.shares_its_task else 1
        raise await current.pause(calls_in_task)

    async def _guarded(self) -> Any:
        seat, scope = self._seat, current_scope.get()
        is_new_step = scope is not None and scope.is_fresh(seat.task.step)
        await seat.task.ready_for(seat, keep_order=not (self._is_nested or is_new_step))
        request = self._call.request(self._call_id, self._task, is_the_models=self.has_identity)
        token = seated.set(seat)
        try:
            result = await self._guard.run(request, self._execute, self)
        except GraphInterrupt as pause:
            if not (
                guards_questions(pause.args[0]) and self._frame and (outer := self._frame.would_restart())
            ):
                raise
            return self._as_returned(_cannot_wait(request.tool_call, outer))
        finally:
            seated.reset(token)
        if seat.entry and seat.has_begun:
            self._memory.returned.add(seat.entry.key)
        return self._as_returned(result)

    def _as_returned(self, result: ToolResult) -> Any:
        entry = self._seat.entry
        if self._call.wants_a_message:
            return self._call.with_its_id(result, entry.call_id if entry else None)
        if entry and entry.returned and not (self._rules and self._rules.shapes_results):
            return entry.returned[0]
        # A call that didn't run gives its caller the text that says so.
        return getattr(result, "text", result)

    def blank(self, request: ToolCallRequest, call_ref: UUID | None) -> Entry:
        current = self._seat.task
        return Entry(
            self._key,
            self._call.tool.name,
            current.step,
            call_ref,
            by_position=current_scope.get() is None,
            task=current.stored_as,
            place=self._place,
            root_step=current.root_step if isinstance(self._call.made, DirectCall) else None,
            args=with_secrets_hidden(self._call.args),
            is_nested=self._is_nested,
        )

    def prepare(self, entry: Entry, rules: Rules) -> str | None:
        self._seat.entry, self._rules = entry, rules
        if rules.checks_calls and self._call.opaque:
            return (
                f"an argument is a {self._call.opaque[0]}, which can't be shown or compared. Pass plain data"
            )
        if (
            entry.finished
            and entry.key in self._memory.returned
            and not (rules.effect == "once" or rules.looks_back)
        ):
            entry.finished, entry.starts, entry.returned = False, 0, []
        if entry.finished:
            return None
        entry.call_id = self._call_id
        # A subgraph goes on from its checkpoint, and the graph may retry. But neither may pay twice.
        if not rules.looks_back and (entry.runs_a_graph or entry.key in self._memory.raised):
            entry.starts = 0
        elif not (entry.starts or entry.questions) and rules.effect == "once":
            self._mind_other_arguments(entry, rules)
        return None

    def _mind_other_arguments(self, entry: Entry, rules: Rules) -> None:
        """A node that makes up an id or a time for its call makes another call on every pass."""
        for earlier in self._seat.task.earlier:
            if earlier.place != entry.place or earlier.key == entry.key or not earlier.starts:
                continue
            if rules.looks_back:
                text = f"This step has already called {entry.name} here, with other arguments."
                reasons = [Reason(type="repeat", text=text)]
                entry.questions = [
                    ApprovalRequest(args=self._call.args, facts=None, problem=None, reasons=reasons)
                ]
            elif not (earlier.finished or earlier.runs_a_graph):
                entry.key, entry.starts = earlier.key, earlier.starts

    def with_substitute(self, run: Runner, record: Substitute) -> Runner:
        self._record = record
        return run

    async def _execute(self, request: ToolCallRequest, hold: Hold) -> ToolResult:
        call, seat, rules, running = self._call, self._seat, self._rules, in_progress.get()
        assert running is not None and rules is not None
        seat.task.begin(seat)
        running.error = None
        acts = call.tool.name if rules.effect == "once" else None
        try:
            with inside(Frame(self._frame, cannot_restart=acts, may_resume_a_graph=not rules.looks_back)):
                returned = await self._run_tool(request, hold, rules)
        except GraphBubbleUp:
            raise
        except Exception:
            self._forget_subgraphs()
            raise
        if running.error is not None and getattr(returned, "status", None) == "error":
            self._forget_subgraphs()
            raise Handled(running.error, returned)
        if call.wants_a_message or seat.entry is None:
            return cast(ToolResult, returned)
        seat.entry.returned = [returned]
        return ToolMessage(str(returned), name=call.tool.name, tool_call_id=self._call_id)

    def _run_tool(self, request: ToolCallRequest, hold: Hold, rules: Rules) -> Awaitable[Any]:
        execute, by_a_node = self._call.execute, isinstance(self._call.made, DirectCall)
        if self._record:
            wants_a_message = self._call.wants_a_message
            return self._record.result_of(request, by_a_node=by_a_node, wants_a_message=wants_a_message)
        if rules.timeout is None and rules.concurrency is None:
            return self._hop(partial(execute, request))
        if self._blocks:
            return blocking_runner(execute)(request, hold)
        return async_runner(lambda sent: self._hop(partial(execute, sent)))(request, hold)

    def _forget_subgraphs(self) -> None:
        """A retry starts them afresh, as it would without the guard."""
        if entry := self._seat.entry:
            entry.runs_a_graph = False
            entry.numbers.pop("subgraph_counter", None)


def _cannot_wait(call: ToolCall, outer: str) -> ToolMessage:
    text = (
        f"Not run: {call['name']} needs a person's decision, and waiting for one would start {outer} again. "
        f"Give {outer} the approval rule instead, or `effect: idempotent` if it is safe to repeat."
    )
    log.error("a call inside another tool can't ask for approval", tool=call["name"], inside=outer)
    return answer(call, "refused", text)
