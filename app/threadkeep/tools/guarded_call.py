"""Runs one guarded tool call: validates it, gets approval, records it in the ledger and retries it."""

import asyncio
import time
from dataclasses import dataclass

import structlog
from langchain_core.messages import InvalidToolCall, ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, GraphDrained, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.errors import CallLost, CallNotSent, Superseded
from threadkeep.pacing import backoff
from threadkeep.tools import approval, failures, results
from threadkeep.tools.concurrency import Hold, per_tool
from threadkeep.tools.contract import Refusal
from threadkeep.tools.effects import Skipped, UnknownOutcome, keyed
from threadkeep.tools.ledger import Entry, Ledger
from threadkeep.tools.ordering import Schedule
from threadkeep.tools.results import CallOutcome, ToolResult, answer
from threadkeep.tools.rules import Rules
from threadkeep.tools.timed_run import OutOfTime, Runner, run_timed
from threadkeep.upstream.pregel import is_invalid_resume

log = structlog.get_logger(__name__)

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 8.0

_MAY_HAVE_HAPPENED = "It may have happened all the same. Check, or ask the user, before calling it again."


def refusal(call: ToolCall, reason: object) -> ToolMessage:
    text = f"Not run: {str(reason).rstrip('.')}. Correct the call and try again, or tell the user."
    return answer(call, "refused", text)


def unreported(call: ToolCall | InvalidToolCall) -> ToolMessage:
    text = f"The call started but never reported back. {_MAY_HAVE_HAPPENED}"
    return answer(call, "unknown", text, may_have_happened=True)


@dataclass
class GuardedCall:
    request: ToolCallRequest
    rules: Rules
    run: Runner
    ledger: Ledger
    entry: Entry
    schedule: Schedule | None

    @property
    def _call(self) -> ToolCall:
        return self.request.tool_call

    @property
    def _has_effects(self) -> bool:
        return self.rules.effect != "none"

    async def result(self) -> ToolResult:
        """Raises only to pause the graph, or when the run itself is over."""
        try:
            args = await approval.cleared_args(self._call, self.rules, self.entry, self.ledger)
        except Refusal as reason:
            return refusal(self._call, reason)
        if isinstance(args, ToolMessage):
            return args

        self.request = self.request.override(tool_call={**self._call, "args": args})
        terms = approval.who_decides(self.rules.policy)
        details = {"tool_call_id": self._call["id"], "args": args, **({"policy": terms} if terms else {})}
        unknown = UnknownOutcome(self.entry, details)
        result: ToolResult | None = None
        while result is None:
            if self.rules.effect == "once" and (skipped := unknown.settle()):
                result = self._skipped(skipped)
            else:
                result = await self._start()
        return results.with_edit_note(result, self._call["id"], self.entry.edited_args)

    async def _start(self) -> ToolResult | None:
        """None if the call went out and was lost, and only a person may send it again."""
        policy, starts_before = self.rules.policy, self.entry.starts
        in_doubt = starts_before > 0
        began = time.monotonic()
        for tries in range(policy.retries + 1):
            if tries:
                await asyncio.sleep(backoff(tries - 1, _FIRST_BACKOFF, _LONGEST_BACKOFF))
            hold = Hold()
            try:
                if obstacle := await self._wait_for_turn(hold):
                    return self._error("not_run", f"Not run: {obstacle}. Try again later.", began, in_doubt)
                if not tries:
                    await self._record_starts(starts_before + 1)
                    began = time.monotonic()
                outcome = await self._try(hold, starts_before)
            finally:
                hold.release()

            if not isinstance(outcome, Exception):
                return self._shaped(outcome, began)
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
        return self._error("failed", f"Failed: {failures.describe(outcome)}", began, in_doubt)

    async def _wait_for_turn(self, hold: Hold) -> str | None:
        """Returns what is in the way, if that takes too long."""
        policy, name = self.rules.policy, self._call["name"]
        try:
            async with asyncio.timeout(policy.max_wait):
                if self.schedule:
                    await hold.take(self.schedule.gate, self.schedule.gate.places if policy.alone else 1)
                await hold.take(per_tool.gate(name, policy.concurrency))
                # Last, or calls that queued above would all start together with tokens saved up.
                if policy.rate_limit:
                    await per_tool.wait_for_rate(name, policy.rate_limit, policy.max_wait)
        except TimeoutError as error:
            return str(error) or f"other calls kept the tool busy for {policy.max_wait:g} s"
        return None

    async def _try(self, hold: Hold, starts_before: int) -> ToolResult | Exception:
        try:
            with keyed(self.entry):
                return await run_timed(self.request, self.run, hold, self.rules.policy.timeout)
        # A shutdown that stops a graph inside the tool is no pause of its own, so its start stands.
        except (Superseded, ParentCommand, GraphDrained):
            raise
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                # The tool paused itself, so it expects to be run again from its start.
                await self._record_starts(starts_before)
                raise
            return error

    async def _record_starts(self, starts: int) -> None:
        if self._has_effects:
            self.entry.starts = starts
            await self.ledger.save(self.entry)

    def _shaped(self, result: ToolResult, began: float) -> ToolResult:
        shaped: ToolResult = results.rewritten(
            result,
            self._call["id"],
            lambda message: results.shaped(message, self.rules.policy, _ms_since(began)),
        )
        return shaped

    def _error(self, outcome: CallOutcome, text: str, began: float, in_doubt: bool) -> ToolMessage:
        duration_ms = _ms_since(began)
        if in_doubt and self._has_effects:
            text = f"{text}\n{_MAY_HAVE_HAPPENED}"
            return answer(self._call, outcome, text, duration_ms=duration_ms, may_have_happened=True)
        return answer(self._call, outcome, text, duration_ms=duration_ms)

    def _skipped(self, skipped: Skipped) -> ToolMessage:
        if skipped.message is not None:
            return answer(self._call, "responded", skipped.message or "(no output)")
        text = f"The call never reported back, and a person chose to skip it. {_MAY_HAVE_HAPPENED}"
        return answer(self._call, "unknown", text, may_have_happened=True)


def _ms_since(began: float) -> int:
    return round((time.monotonic() - began) * 1000)
