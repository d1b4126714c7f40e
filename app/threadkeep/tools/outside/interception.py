"""Takes the tool calls of one attempt at a run through the guard."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast
from uuid import UUID

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.graphs.scope import current_scope
from threadkeep.tools.concurrency import Hold
from threadkeep.tools.failures import Handled
from threadkeep.tools.guard import Site, ToolGuard, in_progress, outer_guard
from threadkeep.tools.ledger import ApprovalRequest, Entry, Reason, current_ledger, digest
from threadkeep.tools.outside import crossing
from threadkeep.tools.outside.requests import Intercepted
from threadkeep.tools.outside.task_pass import Numbering, TaskPass, seated
from threadkeep.tools.results import ToolResult
from threadkeep.tools.rules import Rules
from threadkeep.tools.timed_run import async_runner, blocking_runner
from threadkeep.tools.transcript import ModelReply
from threadkeep.upstream.tool_hooks import DirectCall, NodeCall, Task, interceptor

Hop = Callable[[crossing.Work], Awaitable[Any]]


@dataclass
class Interception:
    guard: ToolGuard
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    has_raised: set[UUID] = field(default_factory=set)
    """The calls whose exception this attempt has passed on to the graph's code."""
    _numberings: dict[tuple[str, str], Numbering] = field(default_factory=dict)

    @contextmanager
    def active(self) -> Iterator[None]:
        tokens = interceptor.set(self), outer_guard.set(self.guard)
        try:
            yield
        finally:
            interceptor.reset(tokens[0])
            outer_guard.reset(tokens[1])

    def call(self, made: NodeCall | DirectCall) -> Any:
        if call := self._to_guard(made):
            return crossing.from_blocking_code(self.loop, partial(call.result, blocks=True))
        with _noting_errors():
            return _as_asked(made)

    async def acall(self, made: NodeCall | DirectCall) -> Any:
        if call := self._to_guard(made):
            return await crossing.from_async_code(self.loop, partial(call.result, blocks=False))
        with _noting_errors():
            return await _as_asked(made)

    def before_write(self, task: Task) -> None:
        # `except Exception` around a tool, in a node or a middleware, also catches the pause.
        if (current := TaskPass.of(task)) and (questions := current.questions()):
            raise GraphInterrupt(tuple(questions))

    def subgraph_stored(self) -> None:
        """If a tool runs that graph, this is stored with the graph's checkpoint, from which it can go on."""
        if (seat := seated.get()) and seat.entry and not seat.has_ended:
            seat.entry.runs_a_graph = True
            current_ledger().save_soon(seat.entry)

    def _to_guard(self, made: NodeCall | DirectCall) -> "_OutsideCall | None":
        """None for a call that is on its way through a guard already, or that nothing would run."""
        tool = made.request.tool if isinstance(made, NodeCall) else made.tool
        task = Task.of(made.request.runtime.config) if isinstance(made, NodeCall) else Task.current()
        if tool is None:
            return None
        if task is None:
            raise ToolException(
                f"{tool.name} was called outside any node of the graph, so it can't be guarded."
            )
        if (running := in_progress.get()) and (running.name, running.task_id) == (
            tool.name,
            task.info.task_id,
        ):
            return None
        return _OutsideCall(self, Intercepted.of(made, tool, task), task)

    def pass_through(self, task: Task) -> TaskPass:
        if current := TaskPass.of(task):
            return current
        info, scope = task.info, current_scope.get()
        stored = {name: step for name, step in task.checkpoints.items() if scope and scope.stores(name)}
        if not stored or info.checkpoint_id in stored.values():
            return TaskPass(task, info.checkpoint_id, info.task_id, Numbering())
        # A graph without a checkpointer gets new ids on every pass, so its calls count as the outer task's.
        outer = max(stored, key=len)
        place = stored[outer], info.checkpoint_ns.removeprefix(outer).lstrip("|").partition("|")[0]
        return TaskPass(task, *place, self._numberings.setdefault(place, Numbering()))


def _as_asked(made: NodeCall | DirectCall) -> Any:
    return made.execute(made.request) if isinstance(made, NodeCall) else made.execute(made.given, made.config)


@contextmanager
def _noting_errors() -> Iterator[None]:
    """A ToolNode may turn a tool's exception into a message, and the guard needs to know what it was."""
    try:
        yield
    except Exception as error:
        if running := in_progress.get():
            running.error = error
        raise


class _OutsideCall(Site):
    """One call, known by its task, its tool and its arguments. Its id may be new on every pass."""

    as_written = True

    def __init__(self, interception: Interception, call: Intercepted, task: Task) -> None:
        self._interception, self._call, self._task = interception, call, task
        self._rules: Rules | None = None

    async def result(self, hop: Hop, *, blocks: bool) -> Any:
        call, current = self._call, self._interception.pass_through(self._task)
        if current.is_closed:
            raise GraphInterrupt(tuple(current.questions()))
        outer = seat if (seat := seated.get()) and seat.task is current else None
        reply = None if outer else ModelReply.latest(call.messages)
        candidates = call.candidates(reply)
        calls = reply.message.tool_calls if reply and candidates else []
        # Equal calls of one reply must each keep their own entry, whichever comes first.
        twins = [one["id"] for one in calls if (one["name"], one["args"]) == (call.tool.name, call.args)]
        twin = twins.index(call.call_id) if call.call_id in twins else 0
        identity = digest(call.tool.name, call.args, twin, outer and outer.entry and outer.entry.key).hex
        number = current.numbering.take(identity)
        the_models = (
            candidates[number] if number < len(candidates) and not (number and call.call_id) else None
        )

        self.shares_its_task = isinstance(call.made, DirectCall) or not (
            call.made.is_alone or len(calls) == 1
        )
        self.ends_its_step = isinstance(call.made, NodeCall) and len(calls) == 1
        self.has_identity = the_models is not None
        self._seat = current.seat(calls.index(the_models) if the_models else None)
        self._key = digest(current.step, current.stored_as, identity, number)
        place = self._seat.order if the_models else current.numbering.place(call.tool.name, identity, number)
        self._place = digest(call.tool.name, place, outer and outer.entry and outer.entry.key).hex
        self._call_id = call.call_id or (the_models and the_models["id"]) or self._key.hex[:24]
        try:
            return await self._guarded(hop, blocks, keep_order=outer is None)
        except BaseException as error:
            current.numbering.give_back(identity, number)
            if not isinstance(error, GraphInterrupt):
                self._interception.has_raised.add(self._seat.entry.key if self._seat.entry else self._key)
                raise
            current.note(self._seat, error.args[0])
            if outer:
                raise
        finally:
            current.end(self._seat)
        raise await current.pause(len(calls) or None if self.shares_its_task else 1)

    async def _guarded(self, hop: Hop, blocks: bool, *, keep_order: bool) -> Any:
        seat, scope = self._seat, current_scope.get()
        is_new_step = scope is not None and scope.is_fresh(seat.task.step)
        await seat.task.ready_for(seat, keep_order=keep_order and not is_new_step)
        request = self._call.request(self._call_id, self._task, is_the_models=self.has_identity)
        token = seated.set(seat)
        try:
            result = await self._interception.guard.run(request, partial(self._execute, hop, blocks), self)
        finally:
            seated.reset(token)
        if self._call.wants_a_message:
            return self._call.with_its_id(result, seat.entry.call_id if seat.entry else None)
        if seat.entry and seat.entry.returned and not (self._rules and self._rules.shapes_results):
            return seat.entry.returned[0]
        # A call that didn't run gives its caller the text that says so.
        return getattr(result, "text", result)

    def blank(self, request: ToolCallRequest, call_ref: UUID | None) -> Entry:
        current, is_direct = self._seat.task, isinstance(self._call.made, DirectCall)
        return Entry(
            self._key,
            self._call.tool.name,
            current.step,
            call_ref,
            by_position=current_scope.get() is None,
            task=current.stored_as,
            place=self._place,
            root_step=self._task.checkpoints.get("") if is_direct else None,
        )

    def prepare(self, entry: Entry, rules: Rules) -> None:
        self._seat.entry, self._rules = entry, rules
        if entry.finished:
            return
        entry.call_id = self._call_id
        if entry.starts and entry.runs_a_graph and rules.policy.effect is None:
            entry.starts = 0
        elif entry.key in self._interception.has_raised and not rules.looks_back:
            # The graph's own retry.
            entry.starts = 0
        elif not (entry.starts or entry.questions) and rules.effect == "once":
            self._mind_other_arguments(entry, rules)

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

    async def _execute(self, hop: Hop, blocks: bool, request: ToolCallRequest, hold: Hold) -> ToolResult:
        call, seat, rules, running = self._call, self._seat, self._rules, in_progress.get()
        assert running is not None
        seat.task.begin(seat)
        running.error = None
        try:
            if rules is None or (rules.timeout is None and rules.concurrency is None):
                returned = await hop(partial(call.execute, request))
            elif blocks:
                returned = await blocking_runner(call.execute)(request, hold)
            else:
                returned = await async_runner(lambda sent: hop(partial(call.execute, sent)))(request, hold)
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

    def _forget_subgraphs(self) -> None:
        """A retry starts them afresh, as it would without the guard."""
        if entry := self._seat.entry:
            entry.runs_a_graph = False
            entry.numbers.pop("subgraph_counter", None)
