"""The one way in for runs. A message and an answer, through whichever route, both pass here."""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID, uuid4

from threadkeep.approvals import claims, steering
from threadkeep.approvals.claims import Claims
from threadkeep.approvals.compatibility import Compatibility
from threadkeep.approvals.decisions import Answer
from threadkeep.assistants.directory import Directory
from threadkeep.assistants.records import Assistant
from threadkeep.auth.caller import Caller, Grant
from threadkeep.checkpoints import tables
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.events.feed import Feed, topic
from threadkeep.graphs.versions import version_for
from threadkeep.runs import records
from threadkeep.runs.kwargs import with_assistant
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locked, Locks
from threadkeep.runs.records import Run, Strategy
from threadkeep.runs.values import Idempotency, NewRun
from threadkeep.settings.access import ApprovalConfig
from threadkeep.threads import interrupts
from threadkeep.threads.records import NewThread, Thread, not_found

_SETTING = ("config", "context", "webhook", "durability", "interrupt_before", "interrupt_after")


@dataclass(frozen=True)
class Submission:
    thread_id: UUID
    caller: Caller
    grant: Grant
    kwargs: dict[str, Any]
    """Its `command` holds at most `update` and `goto`."""
    assistant: Assistant | None
    """May be left out only with an answer, which goes to the assistant that asked."""
    answer: Answer | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    multitask_strategy: Strategy = "enqueue"
    after_seconds: float = 0
    create: NewThread | None = None
    """The thread to create if there is none."""
    idempotency: Idempotency | None = None
    run_id: UUID = field(default_factory=uuid4)


class Intake:
    def __init__(
        self,
        locks: Locks,
        runs: Runs,
        directory: Directory,
        feed: Feed,
        compatibility: Compatibility,
        config: ApprovalConfig,
    ) -> None:
        self._locks = locks
        self._runs = runs
        self._directory = directory
        self._feed = feed
        self._compatibility = compatibility
        self._config = config

    async def submit(self, asked: Submission) -> Run:
        """The new run; or an earlier one, for a repeated idempotency key or an answer to a live question."""
        async with self._locks.thread(asked.thread_id, create=asked.create) as locked:
            thread = locked.thread
            owns = asked.grant.allows(thread.owner, thread.metadata)
            if not owns and not (asked.answer and await self._decides_here(locked, asked.caller)):
                raise not_found(thread.thread_id)
            if asked.idempotency and (
                earlier := await self._earlier(locked, asked.caller, asked.idempotency)
            ):
                return earlier
            if asked.answer is not None:
                return await self._answer(locked, asked, asked.answer, owns)
            return await self._start(locked, asked)

    async def _start(self, locked: Locked, asked: Submission) -> Run:
        thread, new = locked.thread, self._new_run(locked.thread, asked)
        await steering.check_mixing(locked, asked.caller, self._directory.graphs, new.graph_id)
        checkpoint = asked.kwargs.get("checkpoint") or {}
        replays = checkpoint.get("checkpoint_id") not in (None, thread.checkpoint_id)
        if replays and not await tables.has_checkpoint(locked.conn, thread.thread_id, checkpoint):
            raise NotFound(f"Thread {thread.thread_id} has no checkpoint {checkpoint['checkpoint_id']}.")
        if replays or "command" in asked.kwargs:
            hosted = self._directory.graph(new.graph_id)
            await steering.check(locked, asked.caller, hosted, in_place=not replays)
        elif thread.paused_with and "input" not in asked.kwargs:
            if any(approval.guards_a_tool for approval in await locked.pending_approvals()):
                # It will ask the same again under the same ids, so it must do so in the same setting.
                return await self._resume(locked, asked, [], as_paused=True)
            if not checkpoint:
                await self._compatibility.check(locked, new, asked.caller)
        return await self._runs.create(locked, new)

    def _new_run(self, thread: Thread, asked: Submission) -> NewRun:
        assert asked.assistant is not None
        user = asked.caller.user
        return NewRun(
            run_id=asked.run_id,
            assistant_id=asked.assistant.assistant_id,
            graph_id=asked.assistant.graph_id,
            graph_version=_version(thread, self._directory, asked.assistant.graph_id),
            kwargs=with_assistant(asked.kwargs, asked.assistant),
            created_by=asked.caller.name,
            acting_for=dict(user.dict()) if user else None,
            metadata=asked.metadata,
            multitask_strategy=asked.multitask_strategy,
            after_seconds=asked.after_seconds,
            idempotency=asked.idempotency,
        )

    async def _decides_here(self, locked: Locked, caller: Caller) -> bool:
        # The closed one too, so that an approver who comes second hears who came first.
        last = await interrupts.latest(locked.conn, locked.thread.thread_id)
        return any(
            claims.is_for(caller, one) for one in [*await locked.pending_approvals(), *filter(None, [last])]
        )

    async def _earlier(self, locked: Locked, caller: Caller, idempotency: Idempotency) -> Run | None:
        run = await records.find_by_idempotency_key(
            locked.conn, locked.thread.thread_id, caller.name, idempotency.key
        )
        if run is not None and run.request_digest != idempotency.request_digest:
            raise Invalid("That Idempotency-Key was used for a different request.")
        return run

    async def _answer(self, locked: Locked, asked: Submission, answer: Answer, owns: bool) -> Run:
        thread, paused = locked.thread, locked.thread.paused_with
        checkpoint_id = (asked.kwargs.get("checkpoint") or {}).get("checkpoint_id")
        at_breakpoint = paused and paused["at_breakpoint"] and thread.status != "busy"
        if (
            at_breakpoint
            and owns
            and answer.by_id() is None
            and checkpoint_id in (None, thread.checkpoint_id)
        ):
            # Nothing was asked. The value is dropped, or it would answer whichever question came next.
            if "command" in asked.kwargs:
                await self._check_steering(locked, asked)
            return await self._resume(locked, asked, [], as_paused=False)
        pending = await locked.pending_approvals()
        matched = await claims.match(
            locked, pending, answer, checkpoint_id, require_id=self._config.require_interrupt_id
        )
        matched = claims.checked(matched, asked.caller, owns_thread=owns)
        live = [approval for approval, _ in matched if approval.live]
        if asked.kwargs.get("command"):
            if live or not owns:
                raise Invalid("This answer can't carry `update` or `goto`.")
            await self._check_steering(locked, asked)
        if not live:
            as_paused = not owns or any(approval.guards_a_tool for approval, _ in matched)
            return await self._resume(locked, asked, matched, as_paused=as_paused)
        if len(live) < len(matched):
            raise Invalid("A running tool's question can't be answered together with a paused graph's.")
        await claims.take(locked, matched, asked.caller, None)
        locked.topics.add(topic(thread.thread_id))
        locked.after_commit.append(lambda: self._feed.poke(thread.thread_id))
        return await records.get(locked.conn, thread.thread_id, live[0].run_id)

    async def _check_steering(self, locked: Locked, asked: Submission) -> None:
        hosted = self._directory.graph(str(locked.thread.graph_id))
        await steering.check(locked, asked.caller, hosted, in_place=True)

    async def _resume(self, locked: Locked, asked: Submission, matched: Claims, *, as_paused: bool) -> Run:
        thread, paused = locked.thread, locked.thread.paused_with
        assert paused is not None and thread.graph_id is not None
        if asked.assistant and asked.assistant.graph_id != thread.graph_id:
            raise Conflict(f'This thread paused in "{thread.graph_id}", not in "{asked.assistant.graph_id}".')
        given = {name: value for name, value in asked.kwargs.items() if name != "checkpoint"}
        if as_paused:
            # What runs is what was approved, in the setting in which it was asked for.
            given = {name: value for name, value in given.items() if name not in _SETTING}
        elif asked.assistant and (given.get("config") or given.get("context")):
            given = with_assistant(given, asked.assistant)
        new = replace(
            resume_of(
                thread, self._directory, {approval.interrupt_id: value for approval, value in matched}, given
            ),
            run_id=asked.run_id,
            created_by=asked.caller.name,
            metadata=asked.metadata,
            idempotency=asked.idempotency,
        )
        if (
            asked.caller.user
            and paused["acting_for"]
            and paused["acting_for"]["identity"] == asked.caller.name
        ):
            new = replace(new, acting_for=dict(asked.caller.user.dict()))  # Their credentials may be fresher.
        await self._compatibility.check(locked, new, asked.caller)
        await claims.take(locked, matched, asked.caller, new.run_id)
        return await self._runs.create(locked, new)


def resume_of(
    thread: Thread, directory: Directory, answers: dict[str, Any], kwargs: dict[str, Any]
) -> NewRun:
    """A run that continues the paused one, as the same user and with the same settings."""
    assert thread.paused_with is not None and thread.graph_id is not None
    return NewRun(
        assistant_id=UUID(thread.paused_with["assistant_id"]),
        graph_id=thread.graph_id,
        graph_version=_version(thread, directory, thread.graph_id),
        kwargs={**thread.paused_with["kwargs"], **kwargs},
        created_by=None,
        acting_for=thread.paused_with["acting_for"],
        answers=answers,
    )


def _version(thread: Thread, directory: Directory, graph_id: str) -> str:
    last = thread.graph_version if thread.graph_id == graph_id else None
    return version_for(directory.graph(graph_id), thread.thread_id, last)
