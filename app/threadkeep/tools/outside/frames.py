"""The tasks and tool calls that a graph's code runs inside, and the questions asked within each.

Code around a tool may catch the guard's pause, or turn it into another error. So each frame keeps its
questions, and raises them itself when it ends.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from threadkeep.approvals.kinds import OUTCOME_UNKNOWN, TOOL_APPROVAL
from threadkeep.errors import Superseded
from threadkeep.upstream.tool_hooks import Task


class Unwind(BaseException):
    """Stops code that has caught a pause and goes on calling tools, perhaps for ever."""


@dataclass(eq=False)
class Frame:
    outer: "Frame | None"
    task: Task | None = None
    """None for a tool call."""
    cannot_restart: str | None = None
    """Of a tool call: its name, if a pause inside it could repeat its effect."""
    may_resume_a_graph: bool = False
    """Whether that is no concern where the pause comes from a graph that it runs."""
    questions: dict[str, Interrupt] = field(default_factory=dict)
    ending: Literal["returned", "raised"] | None = None

    def outwards(self) -> Iterator["Frame"]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.outer

    def tasks(self) -> list["Frame"]:
        """The innermost first."""
        return [frame for frame in self.outwards() if frame.task]

    def note(self, questions: Iterable[Interrupt]) -> None:
        for frame in self.outwards():
            frame.questions |= {question.id: question for question in questions}

    def would_restart(self) -> str | None:
        """The tool whose effect a pause here could repeat."""
        is_in_a_graph = False
        for frame in self.outwards():
            if frame.cannot_restart and not (is_in_a_graph and frame.may_resume_a_graph):
                return frame.cannot_restart
            is_in_a_graph |= frame.task is not None
        return None

    def raise_questions(self) -> None:
        if self.questions:
            raise GraphInterrupt(tuple(self.questions.values())) from None


innermost: ContextVar[Frame | None] = ContextVar("threadkeep_frame", default=None)


@contextmanager
def inside(frame: Frame) -> Iterator[None]:
    token = innermost.set(frame)
    try:
        yield
        frame.raise_questions()
        frame.ending = "returned"
    except (GraphInterrupt, Superseded):
        raise
    except (Exception, Unwind, BaseExceptionGroup):
        frame.raise_questions()
        raise
    finally:
        frame.ending = frame.ending or "raised"
        innermost.reset(token)


def guards_questions(interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    """As opposed to the tools' own."""
    return [one for one in interrupts if _kind(one.value) in (TOOL_APPROVAL, OUTCOME_UNKNOWN)]


def _kind(value: Any) -> Any:
    return value.get("type") if isinstance(value, dict) else None
