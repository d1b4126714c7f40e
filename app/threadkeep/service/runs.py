"""Starting, reading, following, cancelling and deleting runs. Every protocol and each cron submits here."""

from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import UUID, uuid4, uuid5

from threadkeep.approvals.answers import Answer
from threadkeep.approvals.records import pending_on
from threadkeep.assistants.records import Assistant
from threadkeep.auth.caller import Caller, Grant, name_of
from threadkeep.db.pool import Database
from threadkeep.db.search import Page
from threadkeep.errors import Conflict, Forbidden, Invalid, NotFound, RequestError
from threadkeep.events.feed import Feed
from threadkeep.runs import records
from threadkeep.runs.admission import Admission
from threadkeep.runs.following import RunFollower, ThreadFollower
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.records import CancelAction, Run
from threadkeep.runs.spec import (
    Idempotency,
    NewRun,
    RunRequest,
    RunSpec,
    paused_spec,
    require_plain_update,
    spec_of,
)
from threadkeep.runs.statuses import RunStatus
from threadkeep.service.answers import AnswerService, Submission
from threadkeep.service.assistants import AssistantService
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.threads.locking import Locked
from threadkeep.threads.records import NewThread, not_found
from threadkeep.webhooks.outbox import Outbox
from threadkeep.wire import Json

_STATELESS_NAMESPACE = UUID("0b7f3a52-5d0e-4c55-9a55-7d1c2f0e8e41")
_NEWEST = Page(limit=1, offset=0)


@dataclass(frozen=True)
class RunService:
    db: Database
    feed: Feed
    access: ThreadAccess
    assistants: AssistantService
    answers: AnswerService
    admission: Admission
    runs: Runs

    async def submit(
        self, caller: Caller, thread_id: UUID | None, request: RunRequest, create: NewThread | None = None
    ) -> RunFollower:
        """Accept a message or an answer. Without a thread's id, the run gets a thread of its own.

        It follows the new run; or an earlier one, for a repeated idempotency key or a live question.
        """
        assistant = (
            None if request.assistant is None else await self.assistants.resolve(caller, request.assistant)
        )
        require_plain_update(request.spec.command)
        if request.input_may_answer and thread_id and await self._waits_for_an_answer(thread_id):
            request = replace(
                request, answer=Answer(request.spec.input), spec=replace(request.spec, input=None)
            )
        if not request.is_a_crons:
            spec = with_allowed_webhook(request.spec, self.runs.outbox)
            request = replace(request, spec=spec.with_headers(caller.headers))
        if thread_id is None:
            create = await self._thread_of_its_own(caller, request)
            thread_id = create.thread_id
        elif create is None and request.if_not_exists == "create":
            create, _ = await self.access.new(caller, thread_id, {}, "do_nothing")
        request, grant = await self._authorize(caller, thread_id, request, assistant)
        watch = self.feed.watch(thread_id)

        async def accept(locked: Locked) -> Run:
            # Only the commit's reply was lost. The search for lost jobs starts the run.
            if locked.repeats and (stored := await records.find(locked.conn, thread_id, request.run_id)):
                locked.after_commit.append(watch.poke)
                return stored
            owns = grant.allows(locked.thread.owner, locked.thread.metadata)
            return await self._accept(Submission(caller, locked, request, assistant, owns))

        run = await self.access.locks.change(thread_id, accept, create=create)
        if request.spec.thread_protocol and run.status == "pending":
            # A follower that has seen a waiting run can tell of its end even if a rollback deletes it.
            self.feed.poke(thread_id)
        return RunFollower(self.db, watch, run, is_new=run.run_id == request.run_id)

    async def _thread_of_its_own(self, caller: Caller, request: RunRequest) -> NewThread:
        # From the key, so that a repeat meets the first request under the same lock.
        key = request.idempotency and request.idempotency.key
        thread_id = uuid5(_STATELESS_NAMESPACE, repr((caller.name, key))) if key else uuid4()
        new, _ = await self.access.new(caller, thread_id, {}, "do_nothing")
        return new.as_temporary() if request.on_completion == "delete" else new

    async def _waits_for_an_answer(self, thread_id: UUID) -> bool:
        """This only chooses what a request means. Nothing is refused by it before the caller is checked."""
        thread = await self.access.find(thread_id)
        return bool(thread and thread.paused_with and not thread.paused_with["at_breakpoint"])

    async def _authorize(
        self, caller: Caller, thread_id: UUID, request: RunRequest, assistant: Assistant | None
    ) -> tuple[RunRequest, Grant]:
        """The request as the project's handler leaves it, and the threads on which the caller may make it."""
        assistant_id, kwargs = assistant and assistant.assistant_id, request.spec.stored()
        shared = ("run_id", "metadata", "multitask_strategy", "if_not_exists", "after_seconds")
        fields = {name: getattr(request, name) for name in shared}
        try:
            if assistant is None and self.access.authorizer.has_handler("threads", "create_run"):
                assistant_id, asking = await self._who_asked(thread_id)
                kwargs = {
                    "stream_mode": asking.stream_mode,
                    "stream_subgraphs": asking.stream_subgraphs,
                } | kwargs
            grant = await self.access.grant(
                caller, "create_run", thread_id, assistant_id=assistant_id, kwargs=kwargs, **fields
            )
        except RequestError:
            if assistant is None:
                # The refusal may tell of the thread, so it is only for those who may know of it.
                await self.access.readable(caller, thread_id)
            raise
        return replace(request, spec=RunSpec.from_stored(kwargs)), grant

    async def _who_asked(self, thread_id: UUID) -> tuple[UUID, RunSpec]:
        """The assistant and the spec that an answer is for. Not from the metadata, which owners can write."""
        if (thread := await self.access.find(thread_id)) and thread.paused_with:
            return UUID(thread.paused_with["assistant_id"]), paused_spec(thread)
        async with self.db.connection() as conn:
            for status in ("running", None):
                for run in await records.newest_first(conn, thread_id, status, _NEWEST):
                    return run.assistant_id, run.spec
        raise Conflict(f"Thread {thread_id} is not waiting for an answer.")

    async def _accept(self, submission: Submission) -> Run:
        caller, locked, request = submission.caller, submission.locked, submission.request
        thread, spec, answer = locked.thread, request.spec, request.answer
        if not submission.owns_thread and not (answer and await self.answers.is_asked(caller, locked)):
            raise not_found(thread.thread_id)
        if request.idempotency and (earlier := await _earlier(caller, locked, request.idempotency)):
            return earlier
        if answer is not None:
            user = thread.paused_with["acting_for"] if thread.paused_with else None
            if user and name_of(user) != caller.name:
                # The run goes on as its own user, and must not get the approver's credentials or tenant.
                request = replace(request, spec=spec.without_headers(caller.headers))
                submission = replace(submission, request=request)
            return await self.answers.take(submission, answer)

        assistant, replays = submission.assistant, spec.replays(thread)
        assert assistant is not None
        is_paused_without_input = thread.paused_with and spec.input is None
        self.access.require_may_call(caller, assistant.graph_id)
        await self.access.require_may_mix(caller, locked, assistant.graph_id)
        if not replays and (
            thread.holds_messages or not self.access.may_ever_steer(caller, assistant.graph_id)
        ):
            # By the time that the run starts, the latest checkpoint may be an old one.
            spec = replace(spec, checkpoint=None)
        if replays or spec.command:
            in_place = not (replays or spec.only_ends)
            await self.access.require_may_steer(caller, locked, assistant.graph_id, in_place=in_place)
        elif is_paused_without_input and any(one.guards_a_tool for one in await pending_on(locked)):
            # The tool will ask the same again under the same ids, so it must do so in the same setting.
            return await self.answers.resume(submission, {}, as_paused=True)
        if spec.input is None and not replays and submission.is_from_who_paused:
            # It goes on with the paused run's work, but may well stop at other breakpoints.
            spec = spec.over(paused_spec(thread).only_settings())
        inherited = {**assistant.inherited_metadata, **thread.metadata}
        request = replace(request, spec=spec.over(spec_of(assistant)).with_metadata(under=inherited))
        new = NewRun(request, assistant.assistant_id, assistant.graph_id, caller.name, caller.stored_user)
        return await self.admission.admit(locked, new)

    def may_call(self, caller: Caller, assistant: Assistant) -> bool:
        """For a list of assistants to call. `submit` decides."""
        try:
            self.access.require_may_call(caller, assistant.graph_id)
        except (Forbidden, NotFound):
            return False
        return True

    async def get(self, caller: Caller, thread_id: UUID, run_id: UUID) -> Run:
        async with self.db.connection() as conn:
            run = await records.find(conn, thread_id, run_id)
        # An approver may follow the run that their own answer started.
        if not (run and run.is_answer_of(caller.name)):
            await self.access.readable(caller, thread_id)
        if run is None:
            raise records.not_found(thread_id, run_id)
        return run

    async def newest_first(
        self, caller: Caller, thread_id: UUID, status: RunStatus | None, page: Page
    ) -> list[Run]:
        await self.access.readable(caller, thread_id)
        async with self.db.connection() as conn:
            return await records.newest_first(conn, thread_id, status, page)

    async def follow(
        self, caller: Caller, thread_id: UUID, run_id: UUID, *, will_cancel: bool
    ) -> RunFollower:
        """`will_cancel`: the caller wants to be able to call `abandon`."""
        watch = self.feed.watch(thread_id)
        run = await self.get(caller, thread_id, run_id)
        if will_cancel:
            await self.access.granted(
                thread_id,
                await self.access.grant(caller, "update", thread_id, action="interrupt", metadata={}),
            )
        return RunFollower(self.db, watch, run)

    async def abandon(self, run: Run) -> None:
        """Cancel a run whose caller has gone, and had asked for that when they submitted or followed it."""
        with suppress(NotFound):
            async with self.access.locks.thread(run.thread_id) as locked:
                await self.runs.cancel(locked, "interrupt", "disconnected", [run.run_id])

    async def abandon_labelled(self, caller: Caller, label: Json) -> None:
        """Abandon the runs that the caller submitted with this metadata, wherever they were submitted."""
        for run in await records.unfinished_with(self.db, caller.name, label):
            await self.abandon(run)

    async def follow_thread(self, caller: Caller, thread_id: UUID) -> ThreadFollower:
        """Raises NotFound for another user's thread. One that doesn't exist yet can be waited for."""

        async def require_not_anothers() -> None:
            if await self.access.find(thread_id):
                await self.access.readable(caller, thread_id)

        async def read_run(run_id: UUID) -> Run | None:
            with suppress(NotFound):
                return await self.get(caller, thread_id, run_id)
            await require_not_anothers()
            return None

        await require_not_anothers()
        return ThreadFollower(self.db, self.feed.watch(thread_id), thread_id, read_run)

    async def cancel(
        self, caller: Caller, thread_id: UUID, run_id: UUID, action: CancelAction
    ) -> RunFollower:
        watch = self.feed.watch(thread_id)
        async with self.access.locked(caller, "update", thread_id, action=action, metadata={}) as locked:
            run = await records.get(locked.conn, thread_id, run_id, brief=True)
            if not await self.runs.cancel(locked, action, "requested", [run_id]):
                raise Conflict(f"Run {run_id} has already finished, with status {run.status}.")
        return RunFollower(self.db, watch, run)

    async def cancel_many(
        self,
        caller: Caller,
        thread_id: UUID | None,
        run_ids: list[UUID] | None,
        status: str | None,
        action: CancelAction,
    ) -> int:
        """Of the caller's unfinished runs, those that meet every condition given. Returns how many."""
        grant = await self.access.grant(
            caller, "update", thread_id, action=action, metadata={"run_ids": run_ids, "status": status}
        )
        cancelled = 0
        for one in await records.threads_with_unfinished(self.db, grant, thread_id, run_ids):
            with suppress(NotFound):
                async with self.access.locks.thread(one, grant) as locked:
                    cancelled += await self.runs.cancel(
                        locked, action, "requested", run_ids, None if status == "all" else status
                    )
        return cancelled

    async def delete(self, caller: Caller, thread_id: UUID, run_id: UUID) -> None:
        async with self.access.locked(caller, "delete", thread_id, run_id=run_id) as locked:
            await self.runs.delete(locked, await records.get(locked.conn, thread_id, run_id, brief=True))


def with_allowed_webhook(spec: RunSpec, outbox: Outbox) -> RunSpec:
    """Raises Invalid."""
    return replace(spec, webhook=outbox.checked(spec.webhook)) if spec.webhook else spec


async def _earlier(caller: Caller, locked: Locked, idempotency: Idempotency) -> Run | None:
    thread_id = locked.thread.thread_id
    run = await locked.read(
        "runs", lambda conn: records.find_by_idempotency_key(conn, thread_id, caller.name, idempotency.key)
    )
    if run is not None and run.request_digest != idempotency.request_digest:
        raise Invalid(f"That {idempotency.called} was used for a different request.")
    return run
