"""Sorts the tool calls of one attempt at a run, and sends each that needs it through the guard."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from threadkeep.graphs.scope import current_scope
from threadkeep.tools.guard import ToolGuard, in_progress, outer_guard
from threadkeep.tools.ledger import current_ledger
from threadkeep.tools.outside import crossing
from threadkeep.tools.outside.frames import Frame, innermost, inside
from threadkeep.tools.outside.outside_call import CallsOfAttempt, Hop, OutsideCall
from threadkeep.tools.outside.requests import Intercepted
from threadkeep.tools.outside.task_pass import Numbering, TaskPass, seated
from threadkeep.upstream.tool_hooks import DirectCall, NodeCall, Task, interceptor


@dataclass
class Interception:
    guard: ToolGuard
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _memory: CallsOfAttempt = field(default_factory=CallsOfAttempt)
    _numberings: dict[tuple[str, str], Numbering] = field(default_factory=dict)

    @contextmanager
    def active(self) -> Iterator[None]:
        tokens = interceptor.set(self), outer_guard.set(self.guard), innermost.set(None)
        try:
            yield
        finally:
            interceptor.reset(tokens[0])
            outer_guard.reset(tokens[1])
            innermost.reset(tokens[2])

    def around(self, task: Task) -> AbstractContextManager[None]:
        return inside(Frame(innermost.get(), task))

    def before_write(self) -> None:
        # Earlier than the task's end, so that what the node made of a caught pause isn't streamed.
        if frame := innermost.get():
            frame.raise_questions()

    def call(self, made: NodeCall | DirectCall) -> Any:
        if found := self._to_guard(made):
            return crossing.from_blocking_code(self.loop, partial(self._guarded, *found, blocks=True))
        with _passing(made):
            return _as_asked(made)

    async def acall(self, made: NodeCall | DirectCall) -> Any:
        if found := self._to_guard(made):
            return await crossing.from_async_code(self.loop, partial(self._guarded, *found, blocks=False))
        with _passing(made):
            return await _as_asked(made)

    def subgraph_stored(self) -> None:
        """If a tool runs that graph, this is stored with the graph's checkpoint, from which it can go on."""
        if (seat := seated.get()) and seat.entry and not seat.has_ended:
            seat.entry.runs_a_graph = True
            current_ledger().save_soon(seat.entry)

    def _to_guard(self, made: NodeCall | DirectCall) -> tuple[Intercepted, Task] | None:
        """None for a call that is on its way through a guard already, or that nothing would run."""
        if (tool := made.request.tool if isinstance(made, NodeCall) else made.tool) is None:
            return None
        frame = next(iter(found.tasks()), None) if (found := innermost.get()) else None
        if frame is None or frame.task is None or frame.ending:
            self._require_harmless(tool, frame)
            return None
        # The same task, as it is on the node's present try.
        if (ambient := Task.current()) and ambient.info.task_id == frame.task.info.task_id:
            frame.task = ambient
        running = in_progress.get()
        is_expected = running and (running.name, running.task_id) == (tool.name, frame.task.info.task_id)
        if running and is_expected and not running.is_inside:
            return None
        call = Intercepted.of(made, tool, frame.task)
        # A tool may hand its call on to another of its name, as a wrapper does.
        return None if running and is_expected and call.args == running.args else (call, frame.task)

    def _require_harmless(self, tool: BaseTool, frame: Frame | None) -> None:
        """For a call that outlives its node, as in a background task that the node has started."""
        if frame is None or frame.ending != "returned" or self.guard.restricts(tool):
            raise ToolException(
                f"{tool.name} was not run: it was called after its node had ended, or in none."
            )

    async def _guarded(self, call: Intercepted, task: Task, hop: Hop, *, blocks: bool) -> Any:
        current = TaskPass.of(task) or self._new_pass(task)
        return await OutsideCall(self.guard, self._memory, call, task, current, hop, blocks).result()

    def _new_pass(self, task: Task) -> TaskPass:
        """A graph that we don't checkpoint has new ids on every pass, so its calls go by an outer task."""
        frame, scope = innermost.get(), current_scope.get()
        around = [one.task for one in frame.tasks() if one.task] if frame else [task]
        root_step = around[-1].info.checkpoint_id
        kept = next(
            one.info
            for one in around
            if one is around[-1]
            or (one.checkpoints.get("") == root_step and scope and all(map(scope.stores, one.checkpoints)))
        )
        place = kept.checkpoint_id, kept.task_id
        is_own = kept.task_id == task.info.task_id
        # Apart from the outer task's own, which start afresh when it is retried.
        numbering = Numbering() if is_own else self._numberings.setdefault(place, Numbering())
        return TaskPass(task, place[0], place[1] if is_own else f"in {place[1]}", root_step, numbering)


def _as_asked(made: NodeCall | DirectCall) -> Any:
    return made.execute(made.request) if isinstance(made, NodeCall) else made.execute(made.given, made.config)


@contextmanager
def _passing(made: NodeCall | DirectCall) -> Iterator[None]:
    """Tells the guard that its tool is running, and of an exception, which a ToolNode may make a message."""
    if (running := in_progress.get()) is None or isinstance(made, NodeCall):
        yield
        return
    was_inside, running.is_inside = running.is_inside, True
    try:
        yield
    except Exception as error:
        running.error = error
        raise
    finally:
        running.is_inside = was_inside
