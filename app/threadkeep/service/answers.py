"""Taking an answer to an approval, once, from someone who may give it."""

from dataclasses import dataclass, replace
from typing import Any

from threadkeep.approvals import answers, binding, deciders, records
from threadkeep.approvals.answers import Answer
from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.records import Approval
from threadkeep.assistants.records import Assistant
from threadkeep.auth.caller import Caller, name_of
from threadkeep.checkpoints import tables
from threadkeep.errors import Conflict, Forbidden, Invalid
from threadkeep.runs import records as run_records
from threadkeep.runs.admission import Admission
from threadkeep.runs.records import Run
from threadkeep.runs.spec import NEXT_QUESTION, NewRun, RunRequest, paused_spec, spec_of
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.threads.locking import Locked
from threadkeep.wire import Json


@dataclass(frozen=True)
class Submission:
    """A request whose thread is locked."""

    caller: Caller
    locked: Locked
    request: RunRequest
    assistant: Assistant | None
    owns_thread: bool

    @property
    def is_from_who_paused(self) -> bool:
        """Whether it is from the user, and for the assistant, of the run that the thread is paused in."""
        paused, assistant_id = self.locked.thread.paused_with, self.assistant and self.assistant.assistant_id
        is_same_user = paused and name_of(paused["acting_for"]) == self.caller.name
        return bool(paused and is_same_user and paused["assistant_id"] == str(assistant_id))


@dataclass(frozen=True)
class AnswerService:
    access: ThreadAccess
    approvals: Approvals
    admission: Admission
    require_interrupt_id: bool

    async def is_asked(self, caller: Caller, locked: Locked) -> bool:
        """Whether the thread waits for someone with the caller's roles."""
        # The closed one too, so that an approver who comes second hears who came first.
        last = await locked.read("approvals", lambda conn: records.latest(conn, locked.thread.thread_id))
        return any(deciders.is_for(caller, one) for one in [*await records.pending_on(locked), last] if one)

    async def take(self, submission: Submission, answer: Answer) -> Run:
        """The run that takes the answer to the graph. Raises Conflict, Forbidden or Invalid."""
        caller, locked, thread, spec = (
            submission.caller,
            submission.locked,
            submission.locked.thread,
            submission.request.spec,
        )
        if submission.request.after_seconds:
            raise Invalid("An answer can't be delayed with `after_seconds`.")
        paused = thread.paused_with if thread.status != "busy" else None
        follows_an_edit = paused is not None and "edited_away" in paused
        if paused and (approval_id := paused.get("edited_away")):
            await self.approvals.reopen(locked, approval_id)
        # At a breakpoint nothing was asked. The value is dropped, or it would answer the next question.
        only_continues = (
            paused
            and paused["at_breakpoint"]
            and submission.owns_thread
            and not (follows_an_edit or answer.by_id() or spec.replays(thread))
        )
        matched = [] if only_continues else await self._decided(submission, answer)
        by_id = {one.interrupt_id: value for one, value in matched}
        if follows_an_edit:
            by_id = {NEXT_QUESTION: _fit_to_go_bare(*by_id.values())}
        live = [approval for approval, _ in matched if approval.live]
        if spec.command and (live or not submission.owns_thread):
            raise Invalid("This answer can't carry `update` or `goto`.")
        if spec.command:
            await self.access.require_may_steer(caller, locked, str(thread.graph_id), in_place=True)

        if not live:
            as_paused = not submission.owns_thread or any(approval.guards_a_tool for approval, _ in matched)
            if not as_paused and (spec.config or spec.context):
                as_paused = await binding.is_in_force(locked)
            run = await self.resume(submission, by_id, as_paused)
        elif len(live) == len(matched):
            run = await run_records.get(locked.conn, thread.thread_id, live[0].run_id)
            locked.wake_readers()
        else:
            raise Invalid("A running tool's question can't be answered together with a paused graph's.")
        for approval, value in matched:
            await self.approvals.decide(locked, approval, caller, value, None if live else run.run_id)
        return run

    async def _decided(self, submission: Submission, answer: Answer) -> list[tuple[Approval, Any]]:
        if self.require_interrupt_id and answer.by_id() is None:
            raise Invalid("This server takes only answers that name their interrupt. Send `interrupt_id`.")
        locked, named = submission.locked, submission.request.spec.checkpoint or {}
        checkpoint_id = named.get("checkpoint_id")
        if checkpoint_id and named.get("checkpoint_ns"):
            checkpoint_id = (
                await tables.root_if_latest(locked.conn, locked.thread.thread_id, named) or checkpoint_id
            )
        matched = await answers.match(locked, answer, checkpoint_id)
        for approval, _ in matched:
            if objection := deciders.objection(
                submission.caller, approval, owns_thread=submission.owns_thread
            ):
                raise Forbidden(objection)
        return [(approval, answers.checked(approval, value)) for approval, value in matched]

    async def resume(self, submission: Submission, by_id: Json, as_paused: bool) -> Run:
        """`as_paused`: what runs is what was approved, so the request may change none of its settings."""
        caller, thread, assistant = submission.caller, submission.locked.thread, submission.assistant
        assert thread.paused_with is not None
        if assistant and assistant.graph_id != thread.graph_id:
            raise Conflict(f'This thread paused in "{thread.graph_id}", not in "{assistant.graph_id}".')
        spec = replace(
            submission.request.spec.without_settings() if as_paused else submission.request.spec,
            checkpoint=None,
        )
        if assistant and (spec.config or spec.context):
            # Its own assistant only fills gaps, such as the secrets that a copied thread has lost.
            is_its_own = str(assistant.assistant_id) == thread.paused_with["assistant_id"]
            spec = spec.over(paused_spec(thread)) if is_its_own else spec
            spec = spec.over(spec_of(assistant))
        new = NewRun.continuing(thread, replace(submission.request, spec=spec), by_id, caller.name)
        if caller.user and name_of(new.acting_for) == caller.name:
            new = replace(new, acting_for=caller.stored_user)  # Their credentials may be fresher.
        return await self.admission.admit(submission.locked, new)


def _fit_to_go_bare(value: Any) -> Any:
    """Raises Conflict for what LangGraph would take for no answer, or for several."""
    if value is None or value == {} or Answer(value).by_id():
        raise Conflict(
            "The state was edited since this was asked, and an empty answer can't reach the question now. "
            "Start a run with no input, and answer what it asks."
        )
    return value
