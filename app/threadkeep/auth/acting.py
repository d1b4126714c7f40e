"""Whom the project's code acts for when it calls this server, through `get_client()` with no URL.

That follows the task, in memory, so there is no credential that could leak.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

from threadkeep.auth.caller import ADMIN, Caller
from threadkeep.auth.user import User

PROJECT = Caller.of(User({"identity": "threadkeep:project"}))
"""Code that works for nobody who has signed in. Anyone may have set it going, so it reaches only its own."""
LIFESPAN = Caller.of(User({"identity": PROJECT.name, "permissions": [ADMIN]}))


@dataclass(frozen=True)
class Acting:
    caller: Caller | Callable[[], Awaitable[Caller]]
    """A function, where that is only worth finding out once it is needed."""
    during_a_call: Callable[[], AbstractContextManager[object]] = nullcontext


acting: ContextVar[Acting | None] = ContextVar("threadkeep_acting", default=None)


@contextmanager
def acting_as(caller: Caller) -> Iterator[None]:
    token = acting.set(Acting(caller))
    try:
        yield
    finally:
        acting.reset(token)
