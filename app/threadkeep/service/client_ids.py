"""The thread that a client means by an id of its own choosing."""

import json
import re
from uuid import UUID, uuid5

from threadkeep.auth.caller import Caller

_NAMESPACE = UUID("6f1d0c0e-8a43-4b7e-9d52-3c1a7e5b90a4")
# Stricter than UUID(), which would also take a client's MD5 digest for one.
_A_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def thread_id_for(caller: Caller, given: str) -> UUID:
    """A UUID stands for itself. Any other id is the caller's own: two users' "chat-1" are two threads.

    This grants nothing. Stored threads are found by it, so it must never change.
    """
    return as_uuid(given) or derived_id(caller.name, given)


def as_uuid(given: str) -> UUID | None:
    return UUID(given) if _A_UUID.fullmatch(given) else None


def derived_id(user: str | None, given: str) -> UUID:
    """`user` is None on a server without auth."""
    return uuid5(_NAMESPACE, json.dumps([user, given]))
