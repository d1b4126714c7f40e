"""Export and import. For admins: an export shows private state, and an import writes checkpoints."""

import asyncio
from typing import Annotated, Any
from uuid import UUID, uuid4

from fastapi import Body, Response

from threadkeep.api.bodies import new_router, reply
from threadkeep.api.schemas import threads as schemas
from threadkeep.api.services import Authenticated
from threadkeep.api.threads import thread_reply
from threadkeep.runs.archive import unsealed
from threadkeep.runs.exporting import Export
from threadkeep.runs.importing import check_importable, import_into
from threadkeep.secrets import configured_secrets

router = new_router("Threads")


@router.get("/threads/{thread_id}/export", response_model=dict[str, Any])
async def export_thread(thread_id: UUID, call: Authenticated) -> Response:
    """The thread with its checkpoints and its effect ledger, but not its runs."""
    call.require_admin()
    services = call.services
    grant = await call.grant("threads", "read", thread_id=thread_id)
    async with services.locks.thread(thread_id, grant, idle_seconds=60) as locked:
        export = await Export.read(locked)
    secrets = configured_secrets(services.settings, services.project)
    return reply(await asyncio.to_thread(export.document, secrets))


@router.post("/threads/import", response_model=schemas.Thread)
async def import_thread(call: Authenticated, document: Annotated[Any, Body()] = None) -> Response:
    """Makes a new thread of the caller's. Pending approvals are asked afresh."""
    call.require_admin()
    services = call.services
    archive = await asyncio.to_thread(unsealed, document)
    check_importable(archive, services.project, services.directory)
    new = call.new_thread(
        uuid4(), {**archive.thread.metadata, "imported_from": str(archive.thread.thread_id)}
    )
    await call.grant("threads", "create", thread_id=new.thread_id, metadata=new.metadata, if_exists="raise")
    async with services.locks.thread(new.thread_id, create=new, idle_seconds=60) as locked:
        seconds = services.project.approvals.expires_after
        await import_into(locked, archive, call.caller, services.directory, services.checkpoints, seconds)
    return await thread_reply(services, locked.thread)
