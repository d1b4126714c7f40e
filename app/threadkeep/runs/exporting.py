"""A thread as one JSON document, without the server's or the caller's secrets."""

import base64
from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from threadkeep.db.pool import fetch_all
from threadkeep.errors import Conflict
from threadkeep.runs.archive import TABLES, QuestionPart, ThreadPart, sealed
from threadkeep.runs.locking import Locked
from threadkeep.secrets import Scrubber, secrets_in, without_secrets
from threadkeep.threads import interrupts


class Export:
    """Read under the thread's lock, and encoded after it has been given back."""

    def __init__(self, content: dict[str, Any], callers_secrets: Iterable[str]) -> None:
        self._content = content
        self._callers_secrets = set(callers_secrets)

    @classmethod
    async def read(cls, locked: Locked) -> "Export":
        """Raises Conflict."""
        thread, paused = locked.thread, locked.thread.paused_with
        if thread.active_run:
            raise Conflict(f"Thread {thread.thread_id} is busy. Wait for its run, or cancel it.")
        shown = {name: getattr(thread, name) for name in ThreadPart.model_fields}
        shown["metadata"] = without_secrets(thread.metadata)
        if paused is not None:
            # A replay must not report to the original's webhook, whose URL is often a secret too.
            kwargs = {name: value for name, value in paused["kwargs"].items() if name != "webhook"}
            shown["paused_with"] = {
                "kwargs": without_secrets(kwargs),
                "at_breakpoint": paused["at_breakpoint"],
            }
        questions = [
            {name: getattr(approval, name) for name in QuestionPart.model_fields}
            for approval in await interrupts.pending(locked.conn, [thread.thread_id])
            if not approval.live
        ]
        content: dict[str, Any] = {"thread": shown, "questions": questions}
        for table, model in TABLES.items():
            columns = list(model.model_fields)
            query = f"SELECT {', '.join(columns)} FROM {table} WHERE thread_id = %s ORDER BY 1, 2, 3"
            content[table] = await fetch_all(locked.conn, query, [str(thread.thread_id)])
        for row in content["checkpoints"]:
            row["metadata"] = without_secrets(row["metadata"])
        return cls(content, secrets_in(paused))

    def document(self, secrets: Iterable[str]) -> dict[str, Any]:
        return sealed(_as_json(self._content, Scrubber({*secrets, *self._callers_secrets})))


def _as_json(value: Any, scrubber: Scrubber) -> Any:
    """A failed task's error, or a tool's result, may quote a key."""
    match value:
        case dict():
            return {key: _as_json(item, scrubber) for key, item in value.items()}
        case list():
            return [_as_json(item, scrubber) for item in value]
        case str():
            return scrubber.mask(value.encode()).decode()
        case bytes():
            return base64.b64encode(scrubber.mask(value)).decode()
        case datetime():
            return value.isoformat()
        case UUID():
            return str(value)
    return value
