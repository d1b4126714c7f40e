"""One pass through a task of the graph, in which several tool calls may meet.

A paused task runs again from its start, and then skips the calls that the ledger has results for. So a call
keeps the numbers that it drew from the task's counters, and a call that pauses waits for those beside it.

Calls need no task of their own, because their questions are found by id. So the graph keeps its shape.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from threadkeep.tasks import Changes
from threadkeep.tools.ledger import Entry, current_ledger
from threadkeep.tools.outside.frames import guards_questions
from threadkeep.upstream.tool_hooks import COUNTERS, Task

# For calls that were started beside one that pauses, and are still in a thread's queue or in middleware.
_SECONDS_FOR_STRAGGLERS = 0.1
_SECONDS_TO_KEEP_ORDER = 1


@dataclass(eq=False)
class Seat:
    """One call's part in a pass."""

    task: "TaskPass"
    order: int
    entry: Entry | None = None
    drawn: Counter[str] = field(default_factory=Counter)
    """How often it has used each counter in its present try."""
    has_begun: bool = False
    has_ended: bool = False


seated: ContextVar[Seat | None] = ContextVar("threadkeep_seat", default=None)


@dataclass
class Numbering:
    """Tells apart the calls of one stored task, in the same way on every pass."""

    _in_use: set[tuple[str, int]] = field(default_factory=set)
    _places: dict[tuple[str, int], int] = field(default_factory=dict)
    _made: Counter[str] = field(default_factory=Counter)

    def take(self, identity: str) -> int:
        """Among equal calls."""
        number = next(n for n in range(len(self._in_use) + 1) if (identity, n) not in self._in_use)
        self._in_use.add((identity, number))
        return number

    def give_back(self, identity: str, number: int) -> None:
        """After a call has raised, an equal one is a retry of it."""
        self._in_use.discard((identity, number))

    def place(self, tool: str, identity: str, number: int) -> int:
        """Among all calls of its tool."""
        if (identity, number) not in self._places:
            self._places[identity, number] = self._made[tool]
            self._made[tool] += 1
        return self._places[identity, number]


class TaskPass:
    def __init__(self, task: Task, step: str, stored_as: str, root_step: str, numbering: Numbering) -> None:
        """`step` and `stored_as` name the task, or the nearest one around it that has a checkpoint."""
        self.attempt, self.step, self.stored_as = task.info.node_attempt, step, stored_as
        self.root_step, self.numbering = root_step, numbering
        self.earlier: Sequence[Entry] = ()
        self.is_closed = False
        self._loading = asyncio.ensure_future(self._load())
        self._seats: list[Seat] = []
        self._raised: dict[str, tuple[Seat, Interrupt]] = {}
        self._changes = Changes()
        self._lock = threading.Lock()
        for name in COUNTERS:
            stock = task.counter(name)
            task.set_counter(
                name, _Counter(self, name, stock.stock if isinstance(stock, _Counter) else stock)
            )

    @staticmethod
    def of(task: Task) -> "TaskPass | None":
        counter = task.counter(COUNTERS[0])
        found = counter.task if isinstance(counter, _Counter) else None
        return found if found and found.attempt == task.info.node_attempt else None

    async def _load(self) -> None:
        self.earlier = await current_ledger().of_task(self.step, self.stored_as)

    def seat(self, order: int | None) -> Seat:
        self._seats.append(Seat(self, len(self._seats) if order is None else order))
        self._changes.notify()
        return self._seats[-1]

    async def ready_for(self, seat: Seat, *, keep_order: bool) -> None:
        """`keep_order` has calls begin as they came, to draw the numbers that they did without the guard."""
        await asyncio.shield(self._loading)
        if keep_order and not self.earlier:
            ahead = self._seats[: self._seats.index(seat)]
            await self._changes.until(
                lambda: all(one.has_begun or one.has_ended for one in ahead), _SECONDS_TO_KEEP_ORDER
            )

    def begin(self, seat: Seat) -> None:
        seat.has_begun, seat.drawn = True, Counter()
        self._changes.notify()

    def end(self, seat: Seat) -> None:
        seat.has_ended = True
        self._changes.notify()

    def draw(self, name: str, stock: Callable[[], int]) -> int:
        seat = seated.get()
        entry = seat.entry if seat and seat.task is self else None
        with self._lock:
            kept = entry.numbers.setdefault(name, []) if entry else []
            if seat and entry:
                seat.drawn[name] += 1
                if seat.drawn[name] <= len(kept):
                    return kept[seat.drawn[name] - 1]
            taken = {number for one in self.earlier for number in one.numbers.get(name, ())}
            kept.append(next(number for number in iter(stock, None) if number not in taken))
            return kept[-1]

    def note(self, seat: Seat, interrupts: Sequence[Interrupt]) -> None:
        for interrupt in interrupts:
            # Tools' own questions share an id until the first is answered, and its answer goes to the lowest.
            rival = self._raised.get(interrupt.id)
            if rival is None or _last_position(seat) < _last_position(rival[0]):
                self._raised[interrupt.id] = seat, interrupt

    async def pause(self, expected: int | None) -> GraphInterrupt:
        """Everything that the task asks, once no call of it is running. It may make `expected` calls."""
        await self._changes.until(
            lambda: expected is not None and len(self._seats) >= expected, _SECONDS_FOR_STRAGGLERS
        )
        await self._changes.until(lambda: all(seat.has_ended for seat in self._seats))
        raised = [interrupt for _, interrupt in sorted(self._raised.values(), key=lambda one: one[0].order)]
        self.is_closed = bool(guards_questions(raised))
        return GraphInterrupt(tuple(raised))


@dataclass(frozen=True)
class _Counter:
    task: TaskPass
    name: str
    stock: Callable[[], int]

    def __call__(self) -> int:
        return self.task.draw(self.name, self.stock)


def _last_position(seat: Seat) -> int:
    return max((seat.entry.numbers.get(COUNTERS[0]) if seat.entry else None) or [0])
