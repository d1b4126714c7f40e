"""How long a new thread lives."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from threadkeep.settings.project import Project
from threadkeep.threads.records import NewThread

# Long enough for a client to reconnect, or to repeat its request.
_TEMPORARY_MINUTES = 10


def new_thread(project: Project, thread_id: UUID, owner: str | None, metadata: dict[str, Any]) -> NewThread:
    ttl = project.checkpointer.ttl
    return NewThread(
        thread_id,
        owner,
        metadata,
        ttl_minutes=ttl.default_ttl if ttl else None,
        ttl_strategy=ttl.strategy if ttl else None,
    )


def temporary(new: NewThread) -> NewThread:
    """For a stateless run: left out of searches, and soon deleted."""
    return replace(new, temporary=True, ttl_minutes=_TEMPORARY_MINUTES, ttl_strategy="delete")
