"""Replays the turns of one thread: sends each recorded input, and answers what the graph then waits for."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from threadkeep.approvals.answers import Answer
from threadkeep.auth.caller import ADMIN, Caller, user_of
from threadkeep.db import codec
from threadkeep.errors import Invalid, RequestError
from threadkeep.replay.comparison import Finding, TurnComparison
from threadkeep.replay.exports import Export
from threadkeep.replay.playback import Playback
from threadkeep.replay.record import Turn
from threadkeep.replay.staged_thread import StagedThread
from threadkeep.replay.substitutes import Substitutes
from threadkeep.replay.writes import messages_in
from threadkeep.runs.records import Run
from threadkeep.runs.spec import RunRequest, RunSpec
from threadkeep.service.facade import Service
from threadkeep.tools.ledger import digest
from threadkeep.wire import as_plain

_MOST_RUNS_OF_A_TURN = 500


@dataclass
class TurnResult:
    number: int
    title: str
    findings: list[Finding]


@dataclass
class ThreadResult:
    file: Path
    about: str
    """Its id and its graph."""
    error: str | None = None
    turns: list[TurnResult] = field(default_factory=list)


@dataclass
class SharedByThreads:
    """What the replays of all threads have in common."""

    service: Service
    substitutes: Substitutes
    counted: set[str] = field(default_factory=set)
    """As in TurnComparison."""
    begun: set[str] = field(default_factory=set)
    """The first checkpoints of the turns so far. A thread's copy has the same, and they happened once."""


class ThreadReplay:
    def __init__(self, shared: SharedByThreads, export: Export) -> None:
        self._shared, self._export, self._service = shared, export, shared.service
        self._stage = StagedThread(shared.service, export.archive)
        self.result = ThreadResult(export.file, f"thread {self._stage.thread_id} on {export.graph}")

    async def moments(self) -> AsyncIterator[datetime]:
        """Before each run it yields the recorded time, so that other threads' earlier runs go first."""
        try:
            turns = await self._stage.set_up()
        except RequestError as error:
            self.result.error = str(error)
            return
        if not turns:
            self.result.error = "This thread has no recorded input to replay."
        for number, turn in enumerate(turns, 1):
            yield turn.at
            findings: list[Finding] = []
            self.result.turns.append(TurnResult(number, _title(turn), findings))
            if turn.has_steps and turn.input is not None and turn.first_step in self._shared.begun:
                findings.append(Finding("note", "not replayed again: another export has this very turn"))
                continue
            self._shared.begun.add(turn.first_step)
            try:
                async for moment in self._replay(turn, findings):
                    yield moment
            except RequestError as error:
                findings.append(Finding("error", f"the run was refused: {error}"))

    async def _replay(self, turn: Turn, findings: list[Finding]) -> AsyncIterator[datetime]:
        playback, (graph, settings, user) = Playback(turn), self._export.setting_of(turn)
        # An admin may call any graph by its name. The graph itself sees only the recorded user.
        caller = Caller(user_of({"identity": user} if user else None), frozenset([ADMIN]))
        await self._stage.rewind_to(turn)
        spec = RunSpec(input=as_plain(turn.input), stream_mode=["updates"]).over(settings)
        failure = await self._run(playback, caller, RunRequest(spec, graph))
        handled: set[int] = set()
        for _ in range(_MOST_RUNS_OF_A_TURN):
            thread = await self._service.threads.get(Caller(), self._stage.thread_id)
            if failure or thread.paused_with is None:
                break
            if thread.paused_with["at_breakpoint"]:
                if not turn.is_whole and await self._steps_since(turn) >= turn.steps:
                    playback.is_cut_short = True
                    break
                failure = await self._run(playback, caller, RunRequest(RunSpec(), graph))
                continue
            answers = []
            for waiting in await self._service.threads.pending_on([thread]):
                if waiting.approval_id not in handled:
                    handled.add(waiting.approval_id)
                    given = playback.answer_to(waiting.interrupt_id, waiting.value)
                    answers += [(waiting.interrupt_id, given)] if given else []
                    playback.is_cut_short |= given is None
            if not answers:
                break
            if playback.replied:
                playback.take_back_replies(await self._stage.replayed(turn, []))
            yield max(given.at or turn.at for _, given in answers)
            by_id = {interrupt_id: given.answer for interrupt_id, given in answers}
            try:
                # As nobody in particular, whom every role's question may be decided by.
                failure = await self._run(playback, Caller(), RunRequest(RunSpec(), answer=Answer(by_id)))
            except Invalid as error:
                playback.is_cut_short = True
                shown = list(by_id.values())
                playback.unfit.append(
                    (
                        shown[0] if len(shown) == 1 else shown,
                        str(error).partition("pending: ")[2] or str(error),
                    )
                )
                break
        else:
            failure = f"it paused more than {_MOST_RUNS_OF_A_TURN} times"
        findings += await self._judged(playback, failure)

    async def _run(self, playback: Playback, caller: Caller, request: RunRequest) -> str | None:
        """Returns why it failed, if it did."""
        substitutes = self._shared.substitutes
        substitutes.playback = playback
        substitutes.models.failures.clear()
        try:
            run = await (await self._service.runs.submit(caller, self._stage.thread_id, request)).wait()
        finally:
            substitutes.playback = None
        assert run is not None
        for name, why in substitutes.models.failures.items():
            return f"a call of {name} failed: {why}"
        return _failure_of(run, playback)

    async def _steps_since(self, turn: Turn) -> int:
        return (await self._stage.replayed(turn, [])).steps

    async def _judged(self, playback: Playback, failure: str | None) -> list[Finding]:
        turn, counted = playback.turn, self._shared.counted
        counted.update(
            digest(self._stage.thread_id, one.entry.key).hex for one in playback.answered if one.entry
        )
        if failure:
            return [Finding("error", failure)]
        now = await self._stage.replayed(turn, playback.asked)
        findings = TurnComparison(playback, now, counted).findings()
        differs = any(one.kind == "difference" for one in findings)
        has_more = (
            turn.is_whole
            or len(now.calls) < len(playback.calls)
            or len(playback.questions) < len(turn.questions)
        )
        if (place := playback.lacks_a_reply_at) is not None and has_more and not differs:
            text = (
                f'the node "{"/".join(place)}" asks a model, and the record has no reply for it. '
                "Replay this thread without --recorded-model"
            )
            return [Finding("error", text)]
        return findings


def _failure_of(run: Run, playback: Playback) -> str | None:
    """A run may fail as the recorded one did, or because the graph took the end of the record badly."""
    is_expected = bool(playback.missed) or playback.lacks_a_reply_at is not None
    if run.status == "success":
        return None
    if is_expected or (playback.has_raised and not playback.turn.is_whole):
        playback.is_cut_short = True
        return None
    return (
        f"the run failed: {run.error['error']}: {run.error['message']}"
        if run.error
        else "the run was stopped"
    )


def _title(turn: Turn) -> str:
    if turn.input is None:
        return "after an edit of the state"
    given: Any = turn.input.get("messages") if isinstance(turn.input, dict) else None
    said = [given] if isinstance(given, str) else [one.text for one in messages_in(given)]
    return codec.as_text(said[-1] if said else turn.input)
