"""What routes work with, and who is calling them."""

from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends
from starlette.requests import HTTPConnection

from threadkeep.approvals import inbox
from threadkeep.approvals.intake import Intake
from threadkeep.assistants.directory import Directory
from threadkeep.assistants.records import Assistant
from threadkeep.auth.access import Access
from threadkeep.auth.caller import Caller, Grant
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Database
from threadkeep.errors import Forbidden
from threadkeep.events.feed import Feed
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.runs import records as run_records
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.lifetime import new_thread
from threadkeep.runs.locking import Locks
from threadkeep.runs.records import Run
from threadkeep.runs.retention import Retention
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.store.spaces import Spaces
from threadkeep.telemetry.metrics import Metrics
from threadkeep.threads import records
from threadkeep.threads.records import NewThread, Thread
from threadkeep.tools.stats import ToolStats
from threadkeep.webhooks.outbox import Outbox


@dataclass
class Services:
    settings: Settings
    project: Project
    db: Database
    feed: Feed
    access: Access
    checkpoints: Savers
    spaces: Spaces
    directory: Directory
    supervisor: Supervisor
    outbox: Outbox
    locks: Locks
    runs: Runs
    intake: Intake
    retention: Retention
    tool_stats: ToolStats
    metrics: Metrics
    draining: bool = False


@dataclass(frozen=True)
class Call:
    """One authenticated request."""

    services: Services
    caller: Caller
    request: HTTPConnection

    async def grant(self, resource: str, action: str, /, **value: Any) -> Grant:
        """A project's auth handler may change the dicts among `value`, as by adding an owner."""
        given = dict(value)
        grant = await self.services.access.grant(self.caller, resource, action, value)
        for name, original in given.items():
            if (
                isinstance(original, dict)
                and isinstance(value.get(name), dict)
                and value[name] is not original
            ):
                original.clear()
                original.update(value[name])
        return grant

    async def assistant(self, name_or_id: str) -> Assistant:
        """A graph's own, or a stored one that the caller may read. Raises NotFound."""
        return await self.services.directory.resolve(
            self.services.db, name_or_id, lambda found: self.grant("assistants", "read", assistant_id=found)
        )

    async def readable_thread(self, thread_id: UUID) -> Thread:
        """The caller's own, or one that waits for their decision. Raises NotFound."""
        grant = await self.grant("threads", "read", thread_id=thread_id)
        async with self.services.db.connection() as conn:
            thread = await records.find(conn, thread_id)
            if thread and grant.allows(thread.owner, thread.metadata):
                return thread
            if thread and await inbox.waits_for(conn, self.caller, thread_id):
                return thread
        raise records.not_found(thread_id)

    async def readable_run(self, thread_id: UUID, run_id: UUID) -> Run:
        async with self.services.db.connection() as conn:
            run = await run_records.find(conn, thread_id, run_id)
        # An approver may follow the run that their own answer started.
        if not (run and run.answers and run.created_by == self.caller.name):
            await self.readable_thread(thread_id)
        if run is None:
            raise run_records.not_found(thread_id, run_id)
        return run

    def require_admin(self) -> None:
        if not self.caller.is_admin:
            raise Forbidden('This needs the role "admin".')

    def new_thread(self, thread_id: UUID, metadata: dict[str, Any]) -> NewThread:
        return new_thread(self.services.project, thread_id, self.caller.name, metadata)


async def _services(request: HTTPConnection) -> Services:
    services: Services = request.app.state.services
    return services


async def _call(request: HTTPConnection) -> Call:
    services = await _services(request)
    return Call(services, await services.access.caller(request), request)


Public = Annotated[Services, Depends(_services)]
Authenticated = Annotated[Call, Depends(_call)]
