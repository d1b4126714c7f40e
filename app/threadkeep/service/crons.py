"""Crons, and what one does when it fires."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid4, uuid5

from threadkeep.auth.acting import PROJECT
from threadkeep.auth.caller import Caller, Grant
from threadkeep.auth.user import User
from threadkeep.crons import records
from threadkeep.crons.records import Cron, CronFilter
from threadkeep.db.pool import Database
from threadkeep.db.search import NO_PAGE, Page, Search
from threadkeep.errors import Forbidden
from threadkeep.runs.spec import Idempotency, RunRequest, RunSpec
from threadkeep.secrets import keeping_secrets
from threadkeep.service.assistants import AssistantService
from threadkeep.service.runs import RunService, with_allowed_webhook
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.settings.access import AuthConfig
from threadkeep.webhooks.outbox import Outbox
from threadkeep.wire import Json


@dataclass(frozen=True)
class CronService:
    db: Database
    access: ThreadAccess
    assistants: AssistantService
    runs: RunService
    outbox: Outbox
    auth: AuthConfig | None

    async def create(
        self, caller: Caller, thread_id: UUID | None, name: str, spec: RunSpec, metadata: Json, timing: Json
    ) -> Cron:
        """`name` is the assistant's. `timing` has the other fields of a Cron that a caller sets."""
        cron_id, assistant_id = uuid4(), (await self.assistants.resolve(caller, name)).assistant_id
        payload = {**with_allowed_webhook(spec, self.outbox).stored(), "assistant_id": str(assistant_id)}
        told = _told(payload, metadata, timing)
        await self._grant(caller, "create", cron_id=cron_id, thread_id=thread_id, user_id=caller.name, **told)
        if thread_id is not None:
            # Whether they may also run there is asked at each firing.
            await self.access.granted(thread_id, await self.access.grant(caller, "read", thread_id))
        payload.pop("assistant_id", None)
        cron = Cron(
            cron_id=cron_id,
            owner=caller.name,
            assistant_id=assistant_id,
            stored_assistant_id=None if str(assistant_id) in self.access.directory.own else assistant_id,
            thread_id=thread_id,
            spec=RunSpec.from_stored(payload),
            metadata=metadata,
            **self._identity(caller),
            **timing,
        )
        return await records.insert(self.db, cron)

    async def get(self, caller: Caller, cron_id: UUID) -> Cron:
        return await records.get(self.db, cron_id, await self._grant(caller, "read", cron_id=cron_id))

    async def search(self, caller: Caller, wanted: CronFilter, page: Page = NO_PAGE) -> Search[Cron]:
        if wanted.assistant_id:
            wanted = replace(wanted, assistant_id=self.access.directory.id_of(str(wanted.assistant_id)))
        return wanted.within(
            self.db, await self._grant(caller, "search", **vars(wanted), limit=page.limit, offset=page.offset)
        )

    async def update(
        self, caller: Caller, cron_id: UUID, spec: RunSpec, metadata: Json, timing: Json
    ) -> Cron:
        """Metadata is merged. Whoever changes its runs' settings, admins aside, becomes their user."""
        payload = with_allowed_webhook(spec, self.outbox).stored()
        grant = await self._grant(caller, "update", cron_id=cron_id, **_told(payload, metadata, timing))

        def change(cron: Cron) -> Cron:
            # Nobody may put words in another's mouth; nor may an admin's edit lend the owner their reach.
            takes_over = payload and (cron.owner == caller.name or not caller.is_admin)
            old = cron.spec.stored()
            kept = {
                name: keeping_secrets(old.get(name, {}), payload[name])
                for name in ("config", "context")
                if name in payload
            }
            changed = timing | (self._identity(caller) if takes_over else {})
            return replace(
                cron,
                **changed,
                spec=RunSpec.from_stored(old | payload | kept),
                metadata=cron.metadata | metadata,
            )

        return await records.update(self.db, cron_id, grant, change)

    async def delete(self, caller: Caller, cron_id: UUID) -> None:
        await records.delete(self.db, cron_id, await self._grant(caller, "delete", cron_id=cron_id))

    async def fire(self, cron: Cron) -> None:
        """Submit the run that is due as the cron's user would, so that it may do no more than they still may.

        The idempotency key makes a repeat, or another replica's try, meet the first run.
        """
        assert cron.next_run_date is not None
        caller = self._caller_of(cron)
        key, mark = (
            f"cron:{cron.cron_id}:{cron.next_run_date.timestamp():.0f}",
            {"cron_id": str(cron.cron_id)},
        )
        thread_id, create = cron.thread_id or uuid5(cron.cron_id, key), None
        if cron.thread_id is None:
            create, _ = await self.access.new(caller, thread_id, dict(mark), "do_nothing")
            create = create.as_temporary() if cron.on_run_completed == "delete" else create
        request = RunRequest(
            cron.spec,
            str(cron.assistant_id),
            metadata={**cron.metadata, **mark},
            multitask_strategy=cron.multitask_strategy,
            if_not_exists="create" if create else "reject",
            is_a_crons=True,
            idempotency=Idempotency(key, key),
        )
        await self.runs.submit(caller, thread_id, request, create)

    async def note_key_holders(self) -> None:
        """For crons that were set up before their user got a key."""
        await records.note_key_holders(self.db, self._roles_by_key())

    def _caller_of(self, cron: Cron) -> Caller:
        """With no more than the project file still gives them. Raises Forbidden."""
        caller, keys = cron.caller, self._roles_by_key()
        if caller.user is None or caller.name == PROJECT.name:
            return caller
        has_only_keys = self.auth is not None and not (self.auth.jwt or self.auth.path)
        if caller.name in keys:
            # In the user too: its graph may call the API with them.
            roles = sorted(caller.roles & keys[caller.user.identity])
            return Caller.of(User({**caller.user.dict(), "permissions": roles}))
        if cron.by_api_key or has_only_keys:
            raise Forbidden(
                f'The cron runs for "{caller.name}", who no longer has a key in the project file.'
            )
        return caller

    def _roles_by_key(self) -> dict[str, set[str]]:
        roles: dict[str, set[str]] = {}
        for entry in self.auth.api_keys if self.auth else ():
            roles.setdefault(entry.user, set()).update(entry.roles)
        return roles

    def _identity(self, caller: Caller) -> Json:
        by_api_key = caller.name in self._roles_by_key()
        return {"acting_for": caller.stored_user, "roles": sorted(caller.roles), "by_api_key": by_api_key}

    async def _grant(self, caller: Caller, action: str, /, **fields: Any) -> Grant:
        return await self.access.authorizer.grant(caller, "crons", action, **fields)


def _told(payload: Json, metadata: Json, timing: Json) -> Json:
    """What a project's handler hears of a change."""
    return {"payload": payload, "metadata": metadata} | {
        name: timing.get(name) for name in ("schedule", "end_time")
    }
