"""Executes one attempt at a run: opens its graph, streams it, and stores the outcome."""

import asyncio
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import psycopg
import structlog
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl

from threadkeep import wire
from threadkeep.auth.caller import user_of
from threadkeep.db.pool import is_transient, until_available
from threadkeep.errors import Superseded, ThreadkeepError, UnstorableState
from threadkeep.events import log as event_log
from threadkeep.events.feed import topic
from threadkeep.events.writer import EventWriter
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.graphs.scope import current_scope
from threadkeep.queue.journal import JournalWriter
from threadkeep.runs.attempts import Attempt, Outcome
from threadkeep.runs.records import RunError
from threadkeep.secrets import hide_in_this_context, scrubbed
from threadkeep.telemetry.observer import RunObserver
from threadkeep.tools.ledger import open_ledger, started_past_the_last_checkpoint
from threadkeep.tools.outside.interception import Interception
from threadkeep.upstream.pregel import Graph, is_invalid_resume, leads_nowhere, output_keys
from threadkeep.usage.meter import Account
from threadkeep.worker import graph_input, stopped_text
from threadkeep.worker.detailed_streaming import streamer_for
from threadkeep.worker.ending import FinalState
from threadkeep.worker.parts import WorkerParts
from threadkeep.worker.run_scope import AttemptScope

log = structlog.get_logger(__name__)

Stop = Literal["cancel", "timeout", "hand over", "taken over", "write failed", "refused"]

_CANCELS = 4
_UNWIND_SECONDS = 0.6


class Execution:
    def __init__(self, parts: WorkerParts, attempt: Attempt) -> None:
        run = attempt.run
        self.attempt = attempt
        self._parts = parts
        self._writer = JournalWriter(
            parts.journal, attempt.job_id, topic(run.thread_id), lambda: self.stop("write failed")
        )
        self._events = EventWriter(parts.feed, self._writer, run.thread_id, run.run_id, attempt.last_event)
        self._writer.seal = self._events.seal
        self._saver = parts.savers.for_run(self._writer, run.thread_id, run.run_id, attempt.head)
        self._streamer = streamer_for(run, self._events, self._saver)
        self._scope = AttemptScope(parts, attempt, self._saver, self._streamer)
        self._final = FinalState(run, self._saver, self._streamer, self._scope)
        self._observer = RunObserver(parts.telemetry, run.graph_id)
        account = Account(run.run_id, run.attempt, run.thread_id, run.graph_id, run.requester)
        self._meter = parts.billing.meter(account, self._writer)
        self._refusal: ThreadkeepError | None = None
        self._control = RunControl()
        self._stopped: Stop | None = "cancel" if run.cancel_action else None
        self._woken = asyncio.Event()
        self._opening: asyncio.Timeout | None = None

    def stop(self, why: Stop) -> None:
        if self._opening is not None and self._stopped is None:
            self._opening.reschedule(0)
        self._stopped = self._stopped or why
        self._woken.set()

    def _refuse(self, error: ThreadkeepError) -> None:
        self._refusal = error
        self.stop("refused")

    def stop_after_this_step(self) -> None:
        self._control.request_drain()

    async def run(self) -> bool:
        """Returns false if the run is unfinished and must go to another worker."""
        run = self.attempt.run
        current_scope.set(self._scope)
        open_ledger(self._scope)
        self._events.add(
            "metadata", wire.dumps({"run_id": run.run_id, "thread_id": run.thread_id, "attempt": run.attempt})
        )
        hide_in_this_context(run.spec.config, run.spec.context, run.metadata, run.acting_for)
        age = (run.updated_at - run.created_at).total_seconds() if run.attempt == 1 else None
        self._observer.begin(run.thread_id, run.run_id, run.origin, age)
        outcome = None
        try:
            outcome = await self._store(await self._outcome())
        except Superseded:
            log.warning("this worker no longer holds the run; dropping it")
            self._parts.feed.poke(run.thread_id)
            await self._meter.store_past_the_fence()
            return True
        finally:
            if outcome is None:
                self._observer.end(None)
            else:
                self._observer.end(outcome.status, outcome.error and outcome.error["error"], outcome.paused)
        return outcome is not None

    async def _store(self, outcome: Outcome | None) -> Outcome | None:
        self._meter.close()
        try:
            if outcome is None:
                await self._writer.commit()
            else:
                await self._finish(outcome, self._events.last_id, self._writer)
        except psycopg.Error as error:
            log.error("the run's writes were refused", error=str(error))
            refusal = UnstorableState(f"PostgreSQL refused the run's state: {str(error).splitlines()[0]}")
            outcome = Outcome("error", _described(refusal))
            await self._meter.store_past_the_fence()
            await self._finish(outcome, self._events.last_stored_id, None)
        return outcome

    async def _finish(self, outcome: Outcome, last_event: int, after: JournalWriter | None) -> None:
        asked_live = self._scope.has_asked or self.attempt.run.attempt > 1
        final = replace(outcome, usage=await self._meter.total(), asked_live=asked_live)
        run = await until_available(
            lambda: self._parts.runs.finish_if_current(self.attempt, final, last_event, after),
            lambda error: is_transient(error) and error is not self._writer.failure,
        )
        if run.status == "success" and final.state is not None:
            self._parts.savers.keep_for_next_run(self._saver, run.thread_id, final.state)

    async def _outcome(self) -> Outcome | None:
        run = self.attempt.run
        config = graph_input.config_of(run)
        timer = asyncio.get_running_loop().call_later(self._parts.settings.run_timeout, self.stop, "timeout")
        try:
            hosted = self._parts.directory.graph(run.graph_id, run.graph_version)
            max_crashes = 1 if hosted.on_crash == "fail" else self._parts.settings.max_attempts
            if run.crashes > max_crashes:  # Even opening the graph, to read its state, kills the worker.
                return _died(run.crashes)
            await self._parts.billing.begin(self._meter, hosted.prices, self._refuse)
            async with AsyncExitStack() as stack:
                graph = await self._open(stack, hosted, config)
                config["configurable"] = self._saver.configure(config["configurable"])
                if graph is None:
                    outcome = self._as_stopped()
                elif run.crashes == max_crashes:
                    outcome = await self._final.cut_short(graph, config, _died(run.crashes))
                elif failed := await self._failure_if_effects_could_repeat():
                    outcome = await self._final.cut_short(graph, config, failed)
                else:
                    with self._guarded_by(hosted):
                        outcome = await self._supervise(graph, config)
            # During a deploy, the process that accepted the run may host another version than this one.
            return outcome and replace(
                outcome,
                graph_version=hosted.version,
                may_roll_back=run.spec.input is not None
                or self._parts.directory.graph(run.graph_id).steerable,
                output_keys=None if graph is None else output_keys(graph),
            )
        except (Superseded, asyncio.CancelledError):
            raise
        # The project's code may raise anything, and may even try to exit.
        except BaseException as error:
            log.exception("run failed")
            undelivered = self._streamer.values is None and run.attempt == 1
            return Outcome("error", _described(error), answer_refused=undelivered)
        finally:
            timer.cancel()

    async def _open(self, stack: AsyncExitStack, hosted: HostedGraph, config: RunnableConfig) -> Graph | None:
        """None if the run was stopped first. In this task, since a factory's context must end in its own."""
        run = self.attempt.run
        opening = self._parts.directory.open(
            hosted, config, user_of(run.acting_for), "threads.create_run", run.spec.settings
        )
        try:
            async with asyncio.timeout(_UNWIND_SECONDS if self._stopped else None) as self._opening:
                return await stack.enter_async_context(opening)
        except TimeoutError:
            if self._stopped is None:
                raise
            return None
        finally:
            self._opening = None

    def _guarded_by(self, hosted: HostedGraph) -> AbstractContextManager[None]:
        if hosted.guard is None:
            return nullcontext()
        interception = Interception(hosted.guard)
        self._saver.on_subgraph_checkpoint = interception.subgraph_stored
        return interception.active()

    def _as_stopped(self) -> Outcome | None:
        if self._stopped == "taken over" or isinstance(self._writer.failure, Superseded):
            raise Superseded(f"run {self.attempt.run.run_id} was taken over")
        if self._stopped == "refused" and self._refusal:
            return Outcome("error", _described(self._refusal))
        if self._stopped == "timeout":
            limit = f"its time limit of {self._parts.settings.run_timeout:g} s (THREADKEEP_RUN_TIMEOUT)"
            return Outcome("timeout", {"error": "TimeoutError", "message": f"The run passed {limit}."})
        return None if self._stopped == "hand over" else Outcome("interrupted")

    async def _supervise(self, graph: Graph, config: RunnableConfig) -> Outcome | None:
        error = None if self._stopped else await self._stream_until_stopped(graph, config)
        if isinstance(error, Superseded):
            raise error
        if self._stopped is not None:
            outcome = self._as_stopped()
            return (
                outcome
                if outcome is None or self._writer.failure
                else await self._final.cut_short(graph, config, outcome)
            )
        if isinstance(error, GraphDrained):
            return None
        if error is not None:
            log.error("run failed", exc_info=error)
            failed = Outcome("error", _described(error), answer_refused=is_invalid_resume(error))
            return await self._final.cut_short(graph, config, failed)
        return self._final.with_state(Outcome("success", paused=self._streamer.paused))

    async def _failure_if_effects_could_repeat(self) -> Outcome | None:
        run = self.attempt.run
        if run.attempt == 1 or (durability := run.spec.durability or "sync") == "sync":
            return None
        started = await self._scope.fenced(
            lambda conn: started_past_the_last_checkpoint(conn, run.thread_id, run.created_at)
        )
        if not started:
            return None
        message = (
            f"The run's worker died after starting {', '.join(started)}, and with durability "
            f'"{durability}" those steps were not stored. Going on could repeat their effects. '
            "Check what happened, then send the message again."
        )
        return Outcome("error", {"error": "WorkerDied", "message": message})

    async def _stream_until_stopped(self, graph: Graph, config: RunnableConfig) -> BaseException | None:
        task = asyncio.create_task(self._stream_catching(graph, config))
        task.add_done_callback(lambda _: self._woken.set())
        await self._woken.wait()
        if task.done() and not task.cancelled() and task.result() is None and self._writer.failure is None:
            self._stopped = None  # Too late to stop.
        elif not task.done():
            self._observer.cancelled = True
            # The first cancel waits for the nodes to unwind; the next leaves behind one that won't.
            # Once the run has ended, the fence keeps that one from writing.
            for _ in range(_CANCELS):
                if task.cancel():
                    await asyncio.wait([task], timeout=_UNWIND_SECONDS)
        if not task.done() or task.cancelled():
            return asyncio.CancelledError("a node was cancelled")
        return task.result()

    async def _stream_catching(self, graph: Graph, config: RunnableConfig) -> BaseException | None:
        try:
            await self._stream(graph, config)
        except BaseException as error:
            return error
        return None

    async def _stream(self, graph: Graph, config: RunnableConfig) -> None:
        run, streamer = self.attempt.run, self._streamer
        has_progressed = False
        if run.attempt > 1:
            state = await graph.aget_state(config)
            await self._retract_unstored(state.values)
            has_progressed = (state.metadata or {}).get("run_id") == str(run.run_id)
            if has_progressed and await graph_input.stopped_at_breakpoint(run, graph, state, config):
                streamer.add((), "values", state.values)
                streamer.add((), "updates", {"__interrupt__": ()})
                return
        given = None
        if not has_progressed:
            await stopped_text.withdraw_if_step_is_redone(self.attempt, self._scope)
            given, config = await graph_input.start_of(self.attempt, graph, self._saver, config)
        self._saver.is_last = partial(leads_nowhere, graph)
        await streamer.follow(
            graph,
            given,
            {**config, "callbacks": [self._observer]},
            context=graph_input.context_of(run, graph),
            interrupt_before=run.spec.interrupt_before,
            interrupt_after=run.spec.interrupt_after,
            durability=run.spec.durability or "sync",
            control=self._control,
        )

    async def _retract_unstored(self, values: Any) -> None:
        """Take back the messages that earlier attempts streamed and didn't get to store."""
        run = self.attempt.run
        after = run.events_after or 0
        while page := await until_available(
            partial(event_log.read, self._parts.runs.db, run.thread_id, after)
        ):
            after = page[-1].id
            for event in page:
                self._streamer.drafts.recall(event)
        self._streamer.settle_drafts_now(values)


def _died(times: int) -> Outcome:
    message = f"The run's worker died while executing it (attempts: {times})."
    return Outcome("error", {"error": "WorkerDied", "message": message})


def _described(error: BaseException) -> RunError:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return {"error": type(error).__name__, "message": scrubbed(str(error))[:4000]}
