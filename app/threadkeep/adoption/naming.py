"""What a thread of the source is called here: its id, owner, graph, metadata and settings."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langgraph.constants import START

from threadkeep.adoption.options import Options
from threadkeep.adoption.records import Copy, EarlierCopy
from threadkeep.adoption.report import Skip
from threadkeep.adoption.source import ANONYMOUS, ListedThread
from threadkeep.assistants.directory import Directory
from threadkeep.auth.caller import name_of
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.runs.spec import RunSpec, settings_in
from threadkeep.service.client_ids import as_uuid, derived_id
from threadkeep.wire import Json

OLD_ID = "adopted_from"
"""The key of the metadata that holds the id at the source."""


def assistant_id_for(given: str) -> UUID:
    return as_uuid(given) or derived_id(None, given)


@dataclass(frozen=True)
class Naming:
    options: Options
    directory: Directory
    has_auth: bool

    def copy_of(self, listed: ListedThread, earlier: EarlierCopy | None) -> Copy:
        """What an earlier run was told holds until a flag says otherwise. Raises Skip."""
        before = earlier.terms if earlier else {}
        named = self._named_owner(listed) or before.get("named_owner")
        owner = named or self.options.owner or before.get("owner")
        thread_id = as_uuid(listed.id)
        # Once given, an id mustn't change because a twin has come or gone.
        keeps_uuid = before.get("keeps_uuid", thread_id is not None and not listed.has_twin)
        if thread_id is None or not keeps_uuid:
            # The one that AG-UI, A2A and MCP derive when its owner sends the old id.
            thread_id = derived_id(owner if self.has_auth else None, listed.id)
        terms = {"owner": owner, "graph": self._graph(listed, before.get("graph")), "head": listed.head}
        terms |= {"named_owner": named, "keeps_uuid": keeps_uuid, "has_auth": self.has_auth}
        if renamed := before.get("modules", {}).keys() - self.options.modules.keys():
            raise Skip(f"it was adopted with --module {min(renamed)}=…, so give that again.")
        terms["modules"] = dict(self.options.modules)
        return Copy(listed.id, listed.digest, str(thread_id), earlier, terms)

    def _named_owner(self, listed: ListedThread) -> str | None:
        thread = listed.aegra["thread"]
        if thread.get("user_id") not in (None, ANONYMOUS):
            return str(thread["user_id"])
        named = (thread.get("metadata_json") or {}).get(self.options.owner_key)
        return str(named or listed.named_owner or "") or None

    def _graph(self, listed: ListedThread, before: str | None) -> str | None:
        graphs = self.directory.graphs
        own = (listed.aegra["thread"].get("metadata_json") or {}).get("graph_id")
        named = own or listed.metadata.get("graph_id")
        if isinstance(named, str) and named:
            if named not in graphs:
                raise Skip(f'it ran on "{named}", which this project doesn\'t host. Add it under that name.')
            return named
        if listed.head is None:
            return None
        only = next(iter(graphs)) if len(graphs) == 1 else None
        if not (candidates := [one for one in (self.options.graph, before, only) if one and one in graphs]):
            raise Skip(f"it doesn't name its graph. Give --graph, with one of: {', '.join(graphs)}.")
        ran = {node for node in listed.nodes if not node.startswith("__")}
        for name in candidates:
            if _fits(ran, graphs[name], list(graphs.values())):
                return name
        raise Skip(
            f'it has run the nodes {", ".join(sorted(ran))}, so it isn\'t a thread of "{candidates[0]}". '
            "Run this again with its own --graph."
        )

    def assistant_id(self, listed: ListedThread, graph_id: str) -> UUID:
        named = listed.aegra["run"] or listed.aegra["thread"].get("metadata_json") or {}
        given = str(named.get("assistant_id") or graph_id)
        return self.directory.id_of(given) if given in self.directory.own else assistant_id_for(given)

    def metadata(self, listed: ListedThread, copy: Copy) -> Json:
        """Without a row of its own, a thread gets the plain values of its last run's config."""
        thread, graph_id, owner = listed.aegra["thread"], copy.terms["graph"], copy.terms["owner"]
        metadata = dict(thread.get("metadata_json") or {}) if thread else settings_in(listed.metadata)
        # What `@auth.on` handlers usually filter on. A key of that name in a run's config may mean anyone.
        if owner and (not thread or metadata.get("owner") in (None, ANONYMOUS)):
            metadata["owner"] = owner
        if graph_id:
            metadata |= {"graph_id": graph_id, "assistant_id": str(self.assistant_id(listed, graph_id))}
        return {**metadata, OLD_ID: listed.id}

    def spec(self, listed: ListedThread) -> RunSpec:
        """The settings of its last run, as far as the source has them."""
        if not (run := listed.aegra["run"]):
            return RunSpec(config={"configurable": settings_in(listed.metadata)})
        behaviour = (run.get("execution_params") or {}).get("behavior") or {}
        return RunSpec(
            config=run.get("config") or None,
            context=run.get("context") or None,
            interrupt_before=_breakpoints(behaviour.get("interrupt_before")),
            interrupt_after=_breakpoints(behaviour.get("interrupt_after")),
        ).over(RunSpec())

    def acting_for(self, listed: ListedThread, owner: str | None) -> Json | None:
        """The user as whom a paused run goes on."""
        if not (self.has_auth and owner):
            return None
        user = (listed.aegra["run"].get("execution_params") or {}).get("user") or {}
        known = {name: value for name, value in user.items() if value is not None}
        return known if "identity" in known and name_of(known) == owner else {"identity": owner}


def _fits(ran: set[str], hosted: HostedGraph, all_hosted: list[HostedGraph]) -> bool:
    """The wrong graph would show a part of the state, and drop the rest in the next run."""
    if hosted.is_factory or not ran:
        return True
    known = [
        len(ran & one.source.nodes.keys() - {START}) for one in (hosted, *all_hosted) if not one.is_factory
    ]
    return 0 < known[0] == max(known)


def _breakpoints(given: Any) -> Any:
    return [given] if isinstance(given, str) and given != "*" else given
