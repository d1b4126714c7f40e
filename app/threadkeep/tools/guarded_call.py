"""Runs one guarded tool call: validates it, gets approval, records it in the ledger and retries it."""

import asyncio
import time
from typing import cast

import structlog
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, GraphDrained, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.approvals import binding
from threadkeep.approvals.records import RecordedResult
from threadkeep.db.pool import Connection
from threadkeep.errors import CallLost, CallNotSent, Superseded
from threadkeep.graphs.scope import current_scope
from threadkeep.pacing import backoff
from threadkeep.telemetry.observer import call_was_lost
from threadkeep.tools import failures, results, substitute, tally
from threadkeep.tools.approval import CallApproval, terms_of
from threadkeep.tools.asking import Asking
from threadkeep.tools.concurrency import Hold, per_tool
from threadkeep.tools.contract import Refusal
from threadkeep.tools.effects import Skipped, UnknownOutcome, keyed
from threadkeep.tools.failures import Handled
from threadkeep.tools.history import CallHistory
from threadkeep.tools.ledger import Entry, Ledger, Work
from threadkeep.tools.ordering import Schedule
from threadkeep.tools.results import MAY_HAVE_HAPPENED, CallOutcome, ToolResult, answer, refusal, unreported
from threadkeep.tools.rules import Rules
from threadkeep.tools.timed_run import OutOfTime, Runner, run_timed
from threadkeep.tools.transcript import messages_of
from threadkeep.upstream.pregel import is_invalid_resume
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 8.0

_LONGEST_RECORDED_RESULT = 8000


class GuardedCall:
    def __init__(
        self,
        request: ToolCallRequest,
        rules: Rules,
        run: Runner,
        ledger: Ledger,
        entry: Entry,
        schedule: Schedule | None,
    ) -> None:
        self.request, self.rules, self.run = request, rules, run
        self.ledger, self.entry, self.schedule = ledger, entry, schedule
        self._asking = Asking(entry)
        self._history = CallHistory(rules, entry, self._call["args"], messages_of(request.state))
        self._approval = CallApproval(self._call, rules, entry, ledger, self._asking, self._history)
        self._has_run = entry.starts > 0
        self._may_have_acted = entry.starts > 0

    @property
    def _call(self) -> ToolCall:
        return self.request.tool_call

    @property
    def _has_effects(self) -> bool:
        return self.rules.effect != "none"

    async def result(self) -> ToolResult:
        """Raises only to pause the graph, or when the run itself is over."""
        terms = terms_of(self.rules.policy)
        details: Json = {"tool_call_id": self._call["id"], **({"policy": terms} if terms else {})}
        unknown = UnknownOutcome(self._asking, details)
        result: ToolResult | None = None
        try:
            while result is None:
                await self._count_if_lost()
                if isinstance(args := await self._approval.cleared_args(), ToolMessage):
                    return args
                self.request = self.request.override(tool_call={**self._call, "args": args})
                details["args"] = args
                if self.rules.effect == "once" and (skipped := await unknown.settle()):
                    result = self._skipped(skipped)
                else:
                    result = await self._start()
        except Refusal as reason:
            return unreported(self._call) if self.entry.starts else refusal(self._call, reason)
        return results.with_edit_note(result, self._call["id"], self.entry.edited_args)

    async def _count_if_lost(self) -> None:
        """Once, however often the call comes up again while a person is asked about it."""
        if self.entry.starts and self.entry.in_flight:
            self.entry.in_flight = False
            await self.ledger.save(self.entry)
            call_was_lost()

    async def record_end(self, *, may_wait: bool) -> None:
        """Store the finished entry, and with it what follows for the totals and the record of approvals."""
        if may_wait and not (self.entry.fingerprints or self._asking.approval_ids):
            self.ledger.save_soon(self.entry)
            return
        message = results.message_in(self.entry.result, self._call["id"])
        await self._record(results.outcome_in(message), message.text if message else None)

    async def _record(self, outcome: str, text: str | None) -> None:
        entry, scope, report = self.entry, current_scope.get(), self._report(outcome, text)
        is_void = bool(entry.fingerprints) and not self._may_have_acted

        async def uncount(conn: Connection) -> None:
            assert scope is not None
            await tally.remove(conn, scope.thread_id, entry.key)
            if report is not None:
                await report(conn)

        if is_void:
            entry.fingerprints = []
        await self.ledger.save(entry, uncount if is_void and self.rules.is_counted else report)

    def _report(self, outcome: str, text: str | None = None) -> Work | None:
        if not (approval_ids := self._asking.approval_ids):
            return None
        args = self._call["args"] if self._has_run or outcome == "started" else None
        result = RecordedResult(outcome=outcome, args=args, content=text and text[:_LONGEST_RECORDED_RESULT])
        return lambda conn: binding.report(conn, approval_ids, result)

    async def _start(self) -> ToolResult | None:
        """None if a person must be asked first: of an earlier call, or because this one was sent and lost."""
        policy, starts_before = self.rules.policy, self.entry.starts
        in_doubt = starts_before > 0
        began = time.monotonic()
        for tries in range(self.rules.retries + 1):
            if tries:
                await asyncio.sleep(backoff(tries - 1, _FIRST_BACKOFF, _LONGEST_BACKOFF))
            hold = Hold()
            try:
                if obstacle := await self._wait_for_turn(hold):
                    return self._error("not_run", f"Not run: {obstacle}. Try again later.", began, in_doubt)
                if not tries:
                    if not await self._record_start():
                        return None
                    self._has_run, began = True, time.monotonic()
                outcome = await self._try(hold, starts_before)
            finally:
                hold.release()

            handled = outcome if isinstance(outcome, Handled) else None
            outcome = handled.error if handled else outcome
            self._may_have_acted |= not failures.shows_no_effect(outcome, self._call["id"], self.rules.tool)
            if not isinstance(outcome, Exception):
                return self._shaped(outcome, began) if self.rules.shapes_results else outcome
            if isinstance(outcome, OutOfTime):
                return self._error("timed_out", f"Timed out after {policy.timeout:g} s.", began, True)
            log.warning("a tool failed", tool=self._call["name"], error=type(outcome).__name__)
            if isinstance(outcome, CallLost) and self.rules.effect == "once":
                return None
            in_doubt |= isinstance(outcome, CallLost) or failures.may_have_happened(outcome)
            repeatable = self.rules.effect != "once" or isinstance(outcome, CallNotSent)
            if not (repeatable and failures.may_pass(outcome)):
                break
        assert isinstance(outcome, Exception)
        if handled:
            return cast(ToolResult, handled.result)
        if self.rules.as_written:
            # The graph's code may try again. Where that could pay twice, a person is then asked first.
            is_harmless = self.rules.effect != "once" or not (self.rules.looks_back or in_doubt)
            if is_harmless or not self._may_have_acted:
                self.entry.starts = starts_before
            self.entry.in_flight, self.entry.error = False, failures.describe(outcome)
            if self.rules.uses_the_ledger:
                await self._record("failed", self.entry.error)
            raise outcome
        return self._error("failed", f"Failed: {failures.describe(outcome)}", began, in_doubt)

    async def _record_start(self) -> bool:
        """Returns false, with a question added, if what has happened meanwhile calls for one."""
        if not (self._has_effects or self.rules.is_counted):
            return True
        args, report = self._call["args"], self._report("started")
        self.entry.in_flight = True
        if self.entry.starts:
            await self._history.record_further_start(args, report)
        elif reasons := await self._history.record_first_start(args, self._approval.reasons_heard, report):
            await self._approval.ask(args, reasons)
            return False
        return True

    async def _wait_for_turn(self, hold: Hold) -> str | None:
        """Returns what is in the way, if that takes too long."""
        policy, name = self.rules.policy, self._call["name"]
        try:
            async with asyncio.timeout(policy.max_wait):
                if self.schedule:
                    await hold.take(self.schedule.gate, self.schedule.gate.places if policy.alone else 1)
                if self.rules.concurrency:
                    await per_tool.take_place(hold, name, self.rules.concurrency)
                # Last, or calls that queued above would all start together with tokens saved up.
                # A replay makes days of calls in seconds, and none of them reaches anything.
                if policy.rate_limit and not substitute.current():
                    await per_tool.wait_for_rate(name, policy.rate_limit, policy.max_wait)
        except TimeoutError as error:
            return str(error) or f"other calls kept the tool busy for {policy.max_wait:g} s"
        return None

    async def _try(self, hold: Hold, starts_before: int) -> ToolResult | Exception:
        try:
            with keyed(self.entry):
                return await run_timed(self.request, self.run, hold, self.rules)
        # A shutdown that stops a graph inside the tool is no pause of its own, so its start stands.
        except (Superseded, ParentCommand, GraphDrained):
            raise
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                # The tool paused itself, so it expects to be run again from its start.
                if self.entry.starts > starts_before or self.entry.numbers:
                    self.entry.starts, self.entry.in_flight = starts_before, False
                    await self.ledger.save(self.entry, self._report("paused"))
                raise
            return error

    def _shaped(self, result: ToolResult, began: float) -> ToolResult:
        shaped: ToolResult = results.rewritten(
            result,
            self._call["id"],
            lambda message: results.shaped(
                message, self.rules.policy, self.rules.max_result_chars, _ms_since(began)
            ),
        )
        return shaped

    def _error(self, outcome: CallOutcome, text: str, began: float, in_doubt: bool) -> ToolMessage:
        duration_ms = _ms_since(began)
        if in_doubt and self._has_effects:
            text = f"{text}\n{MAY_HAVE_HAPPENED}"
            return answer(self._call, outcome, text, duration_ms=duration_ms, may_have_happened=True)
        return answer(self._call, outcome, text, duration_ms=duration_ms)

    def _skipped(self, skipped: Skipped) -> ToolMessage:
        if skipped.message is not None:
            return answer(self._call, "responded", skipped.message or "(no output)")
        text = f"The call never reported back, and a person chose to skip it. {MAY_HAVE_HAPPENED}"
        return answer(self._call, "unknown", text, may_have_happened=True)


def _ms_since(began: float) -> int:
    return round((time.monotonic() - began) * 1000)
