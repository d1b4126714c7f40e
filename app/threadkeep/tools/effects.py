"""`once` and `idempotency_key`, and what is asked of a person when an effect's outcome is unknown."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, overload

from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import get_runtime

from threadkeep.approvals import decisions
from threadkeep.approvals.kinds import OUTCOME_UNKNOWN
from threadkeep.db import codec
from threadkeep.errors import Superseded, ThreadkeepError
from threadkeep.json_schema import Schema
from threadkeep.tasks import running_loop
from threadkeep.tools import substitute
from threadkeep.tools.asking import Asking
from threadkeep.tools.blocking import block_on
from threadkeep.tools.failures import describe
from threadkeep.tools.ledger import Entry, current_ledger

T = TypeVar("T")

_key: ContextVar[str | None] = ContextVar("threadkeep_idempotency_key", default=None)


class EffectFailed(ThreadkeepError):
    """The function given to `once` raised, now or on an earlier pass through the node."""


@dataclass(frozen=True)
class Skipped:
    """A person chose not to start the effect again. `message` is the result that they supplied, if any."""

    message: str | None


def idempotency_key() -> str:
    """The running tool call's or `once` function's key. Retries, crashes and resumes don't change it."""
    if (key := _key.get()) is None:
        raise RuntimeError(
            "idempotency_key() works only inside a guarded tool or a function given to once()."
        )
    return key


@contextmanager
def keyed(entry: Entry) -> Iterator[None]:
    token = _key.set(str(entry.key))
    try:
        yield
    finally:
        _key.reset(token)


@dataclass
class UnknownOutcome:
    """Asks a person about each start of an effect that never reported back. A "retry" allows one more."""

    _asking: Asking
    _details: dict[str, Any]
    _retries = 0

    async def settle(self) -> Skipped | None:
        """None means that the entry has finished, or that it may start."""
        entry = self._asking.entry
        while self._retries < entry.starts - entry.finished:
            self._retries += 1
            question = {
                "type": OUTCOME_UNKNOWN,
                "name": entry.name,
                **self._details,
                "starts": self._retries,
                "idempotency_key": str(entry.key),
                "description": f"{entry.name} started and never reported back, so it may have happened. "
                "Find out, then retry it, skip it or respond with its result.",
            }
            if self._retries < entry.starts:
                self._asking.pass_over(question, _decisions)
                continue
            match await self._asking.decision(["start", entry.starts], question, _decisions, is_new=False):
                case {"type": "retry"}:
                    pass
                case {"type": "respond", "message": str(message)}:
                    return Skipped(message)
                case _:
                    return Skipped(None)
        return None


def _decisions() -> Schema:
    return decisions.schema(decisions.ON_AN_UNKNOWN_OUTCOME)


@overload
def once(key: str, fn: Callable[[], Awaitable[T]]) -> Awaitable[T]: ...
@overload
def once(key: str, fn: Callable[[], T]) -> T: ...
def once(key: str, fn: Callable[[], Any]) -> Any:
    """Call `fn` once for this key and this step of the graph, and return its result on every pass.

    Await it in an async node. If an earlier pass started `fn` and never heard back, the run pauses for a
    person: "skip" then gives None, and "respond" their text. Raises EffectFailed if `fn` raised.
    """
    blank = Entry.blank(get_runtime().execution_info, key, call_ref=None)
    if record := substitute.current():
        fn = partial(record.value_of, key)
    # A running loop alone proves nothing: in a notebook, sync graphs run on top of one.
    if running_loop() and getattr(get_config().get("callbacks"), "is_async", True):
        return _once_async(blank, fn)
    entry, cause = block_on(_begin(blank)), None
    if not entry.finished:
        try:
            with keyed(entry):
                value = fn()
                _succeed(entry, block_on(_awaited(value)) if inspect.isawaitable(value) else value)
        except Exception as error:
            cause = _fail(entry, error)
        block_on(current_ledger().save(entry))
    return _outcome(entry, cause)


async def _once_async(blank: Entry, fn: Callable[[], Any]) -> Any:
    entry, cause = await _begin(blank), None
    if not entry.finished:
        try:
            with keyed(entry):
                _succeed(entry, await _awaited(fn()))
        except Exception as error:
            cause = _fail(entry, error)
        await current_ledger().save(entry)
    return _outcome(entry, cause)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def _begin(blank: Entry) -> Entry:
    ledger = current_ledger()
    entry = await ledger.load(blank)
    if skipped := await UnknownOutcome(Asking(entry), {"args": {}}).settle():
        # Not saved: the decision is found again on every pass.
        _succeed(entry, skipped.message)
    elif not entry.finished:
        entry.starts += 1
        await ledger.save(entry)
    return entry


def _succeed(entry: Entry, value: Any) -> None:
    try:
        # Through the codec, so that the first pass sees what every later one will.
        entry.finished, entry.result = True, {"value": codec.decode(codec.encode(value))}
    except TypeError:
        kind = type(value).__name__
        raise TypeError(f"it ran, but its {kind} can't be stored. Return plain data") from None


def _fail(entry: Entry, error: Exception) -> Exception:
    """Stored like a result: an exception may come after the effect, and every pass must take one branch."""
    if isinstance(error, Superseded | GraphBubbleUp):
        raise error
    entry.finished, entry.result = True, {"error": describe(error)}
    return error


def _outcome(entry: Entry, cause: Exception | None) -> Any:
    if error := entry.result.get("error"):
        raise EffectFailed(
            f'once("{entry.name}") failed and is not repeated in this step: {error}'
        ) from cause
    return entry.result["value"]
