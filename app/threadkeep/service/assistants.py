"""Assistants, and what their graphs look like. A graph's name works wherever an assistant's id does."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.runnables import RunnableConfig

from threadkeep.assistants import records
from threadkeep.assistants.directory import Directory
from threadkeep.assistants.records import Assistant, AssistantFilter, Editor
from threadkeep.auth.authorization import Authorizer, require_admin
from threadkeep.auth.caller import Caller, Grant
from threadkeep.db.pool import Database
from threadkeep.db.search import NO_PAGE, Page, Search
from threadkeep.errors import Conflict
from threadkeep.graphs import introspection
from threadkeep.runs.spec import RunSpec, spec_of
from threadkeep.secrets import hide_in_this_context
from threadkeep.service.threads import ThreadService
from threadkeep.upstream.pregel import Graph
from threadkeep.wire import Json

T = TypeVar("T")


@dataclass(frozen=True)
class AssistantService:
    db: Database
    authorizer: Authorizer
    directory: Directory
    threads: ThreadService

    async def resolve(self, caller: Caller, name_or_id: str) -> Assistant:
        """A graph's own assistant, which is for everyone, or a stored one that the caller may read."""
        assistant_id = self.directory.id_of(name_or_id)
        return self.directory.own.get(str(assistant_id)) or await records.get(
            self.db, assistant_id, await self._grant(caller, "read", assistant_id)
        )

    async def get(self, caller: Caller, name_or_id: str) -> Assistant:
        if own := self.directory.own.get(name_or_id):
            # A handler may refuse, but its filter isn't for these: they belong to nobody.
            await self._grant(caller, "read", own.assistant_id)
        return await self.resolve(caller, name_or_id)

    async def create(self, caller: Caller, new: Assistant, if_exists: str) -> Assistant:
        told = {name: getattr(new, name) for name in ("graph_id", "config", "context", "metadata", "name")}
        grant = await self._grant(caller, "create", new.assistant_id, **told, if_exists=if_exists)
        if new.shared:
            require_admin(caller)
        self.directory.graph(new.graph_id)
        own = self.directory.own.get(str(new.assistant_id))
        if not own and (created := await records.insert_if_absent(self.db, replace(new, owner=caller.name))):
            return created
        if if_exists == "raise":
            raise Conflict(f"Assistant {new.assistant_id} exists already.")
        return own or await records.get(self.db, new.assistant_id, grant)

    async def search(
        self, caller: Caller, wanted: AssistantFilter, page: Page = NO_PAGE
    ) -> Search[Assistant]:
        # A copy: a handler that stamps an owner on it must not hide the graphs' own assistants.
        asked = {
            "graph_id": wanted.graph_id,
            "metadata": dict(wanted.metadata),
            "limit": page.limit,
            "offset": page.offset,
        }
        grant = await self.authorizer.grant(caller, "assistants", "search", **asked)
        return wanted.within(self.db, grant, [self.directory.own[name] for name in self.directory.graphs])

    async def update(self, caller: Caller, name_or_id: str, changes: Json) -> Assistant:
        """Adds a current version with these fields changed. `shared` alone adds none."""
        stored_id = self.directory.stored_id(name_or_id)
        told: Json = {"graph_id": None, "name": None, "config": {}, "context": {}, "metadata": {}, **changes}
        editor = await self._editor(caller, "update", stored_id, **told)
        if "shared" in changes:
            # Anyone may send back what they read.
            if changes["shared"]:
                require_admin(caller)
            if len(changes) == 1:
                return await records.set_shared(self.db, stored_id, editor, changes["shared"])
        if "graph_id" in changes:
            self.directory.graph(changes["graph_id"])
        changes = {name: value for name, value in told.items() if value or name in changes}
        return await records.add_version(self.db, stored_id, editor, changes)

    async def versions(self, caller: Caller, name_or_id: str, metadata: Json, page: Page) -> list[Assistant]:
        assistant = await self.get(caller, name_or_id)
        if str(assistant.assistant_id) in self.directory.own or (assistant.shared and not caller.is_admin):
            # What an admin shares is the current version, not what came before it.
            return [assistant][page.offset :]
        found = await records.versions(self.db, assistant.assistant_id, metadata, page)
        return [replace(one, shared=assistant.shared) for one in found]

    async def set_version(self, caller: Caller, name_or_id: str, version: int) -> Assistant:
        stored_id = self.directory.stored_id(name_or_id)
        return await records.set_version(
            self.db, stored_id, await self._editor(caller, "update", stored_id, version=version), version
        )

    async def delete(self, caller: Caller, name_or_id: str, *, with_threads: bool) -> None:
        stored_id = self.directory.stored_id(name_or_id)
        editor = await self._editor(caller, "delete", stored_id)
        if with_threads:
            # The threads first, so that a request that fails half-way can be repeated.
            editor.require_may_change(await records.get(self.db, stored_id, editor.grant))
            await self.threads.delete_matching(caller, {"assistant_id": str(stored_id)})
        await records.delete(self.db, stored_id, editor)

    async def inspect(
        self, caller: Caller, name_or_id: str, look: Callable[[Graph, RunnableConfig], T]
    ) -> tuple[str, T]:
        """The graph's name, and what `look` finds in the graph as a factory makes it for this assistant."""
        assistant = await self.get(caller, name_or_id)
        return assistant.graph_id, await self._look_at(caller, assistant, look)

    async def input_schema(self, caller: Caller, assistant: Assistant) -> Json | None:
        """Of one that `resolve` gave. Whoever may run it needs this, to say anything to it."""
        return await self._look_at(caller, assistant, lambda graph, _: introspection.input_schema(graph))

    async def _look_at(
        self, caller: Caller, assistant: Assistant, look: Callable[[Graph, RunnableConfig], T]
    ) -> T:
        names = {"assistant_id": str(assistant.assistant_id), "graph_id": assistant.graph_id}
        spec = RunSpec().with_headers(caller.headers).over(spec_of(assistant))
        config = spec.with_metadata(under=assistant.inherited_metadata).graph_config(names, caller.user)
        hide_in_this_context(spec.config, spec.context, caller.stored_user)
        async with self.directory.open(
            self.directory.graph(assistant.graph_id), config, caller.user, "assistants.read"
        ) as graph:
            return await asyncio.to_thread(look, graph, config)

    async def _editor(self, caller: Caller, action: str, assistant_id: UUID, /, **more: Any) -> Editor:
        return Editor(await self._grant(caller, action, assistant_id, **more), caller.is_admin)

    async def _grant(self, caller: Caller, action: str, assistant_id: UUID, /, **more: Any) -> Grant:
        return await self.authorizer.grant(caller, "assistants", action, assistant_id=assistant_id, **more)
