"""Puts every tool call through its policy, and gives the ledger's answer for one that has run before."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import structlog
from langchain.agents.middleware import ModelRequest
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from threadkeep.errors import ConfigError, did_you_mean
from threadkeep.settings.policies import Policy
from threadkeep.telemetry.observer import guard_tripped, guarded_call
from threadkeep.tools import paging, substitute, transcript
from threadkeep.tools.blocking import block_on
from threadkeep.tools.earlier_calls import sole_entry
from threadkeep.tools.guarded_call import GuardedCall
from threadkeep.tools.ledger import Entry, current_ledger
from threadkeep.tools.ordering import Schedule, schedule_for
from threadkeep.tools.results import ToolResult, answer, message_in, outcome_in, refusal, unreported
from threadkeep.tools.rules import Policies, PolicyBook, Resolve, Rules
from threadkeep.tools.timed_run import Runner, async_runner, blocking_runner
from threadkeep.tools.transcript import ModelReply

log = structlog.get_logger(__name__)

# A page has its tool's size already, and no glob in a project's policies is meant for this tool.
_PAGING_RULES = Rules(paging.read_result, Policy(effect="none", max_result_chars=sys.maxsize))


@dataclass
class Running:
    """The call that a guard is running."""

    name: str
    task_id: str | None
    args: Any
    is_inside: bool = False
    """Whether its tool has been entered."""
    error: Exception | None = None
    """What its tool has raised, as far as that is seen."""


in_progress: ContextVar[Running | None] = ContextVar("threadkeep_running", default=None)
outer_guard: ContextVar["ToolGuard | None"] = ContextVar("threadkeep_outer_guard", default=None)
"""The guard that the project file puts around the running graph."""


class Site:
    """Where a call is made. This is for a guard in the graph's own code, where each call has its task."""

    as_written = False
    shares_its_task = False
    """Whether the call is made again when something else in its task has paused."""
    ends_its_step = False
    """Whether a checkpoint follows at once, whose commit its result can share."""
    has_identity = True
    """Whether it is one of the calls in the model's latest reply."""

    def blank(self, request: ToolCallRequest, call_ref: UUID | None) -> Entry:
        call = request.tool_call
        # The arguments are part of the key, so that an approval never carries over to different ones.
        return Entry.blank(
            request.runtime.execution_info, call["name"], call["id"], call["args"], call_ref=call_ref
        )

    def prepare(self, entry: Entry, rules: Rules) -> str | None:
        """Sees the entry as it was stored, before anything is decided. May give a reason to refuse."""
        return None

    def with_substitute(self, run: Runner, record: substitute.Substitute) -> Runner:
        """What takes the place of `run` in a replay."""
        return lambda request, hold: record.result_of(request, by_a_node=False, wants_a_message=True)


_IN_CODE = Site()


class ToolGuard:
    """Checks, approvals, limits and the effect ledger for every tool call.

    `policies` is keyed by tool name or glob. `resolve` turns an import spec in a policy into its function.
    """

    def __init__(self, policies: Policies | None = None, *, resolve: Resolve | None = None) -> None:
        self._book = PolicyBook(policies, resolve)
        self._combined: dict[ToolGuard, PolicyBook] = {}

    def verify(self, tools: Iterable[BaseTool]) -> None:
        """Raise ConfigError now, rather than refuse calls later, if a policy doesn't fit its tool."""
        self._book.verify(list(tools))

    def policy(self, name: str) -> Policy:
        """For a tool that `verify` has seen, with the policy of its `@skill`."""
        return self._book.policy_by_name(name)

    def restricts(self, tool: BaseTool) -> bool:
        """Whether a policy may keep a call of this tool from running."""
        return self._book.rules(tool, as_written=True).checks_calls

    @property
    def policies(self) -> Mapping[str, Policy]:
        return self._book.policies

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return block_on(self.run(request, blocking_runner(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return await self.run(request, async_runner(handler))

    def new_withdrawals(self, request: ModelRequest[Any]) -> list[str]:
        """What to tell the model of the tools that its latest calls have used up."""
        # From the state, because the request's own messages may have been trimmed.
        messages = transcript.messages_of(request.state)
        failures, reply = transcript.failures_this_turn(messages), ModelReply.latest(messages)
        results = reply.answered.values() if reply else ()
        failed = {result.name for result in results if transcript.is_failure(result)}
        return [
            _withdrawal(tool.name, failures[tool.name])
            for tool in request.tools
            if isinstance(tool, BaseTool)
            and tool.name in failed
            and failures[tool.name] >= self._applicable.policy(tool.name, tool).max_failures
        ]

    async def run(self, request: ToolCallRequest, run: Runner, site: Site = _IN_CODE) -> ToolResult:
        call, ledger = request.tool_call, current_ledger()
        if request.tool is None and call["name"] == paging.read_result.name:
            request = request.override(tool=paging.read_result)
        messages = transcript.messages_of(request.state)
        reply = ModelReply.latest(messages) if site.has_identity else None
        entry = site.blank(request, reply.ref(call) if reply else None)
        schedule = self._schedule(request, reply, entry.step)
        must_remember = site.shares_its_task or (schedule is not None and schedule.is_awaited(call))
        rules = self._rules_or_answer(request, site)
        if (record := substitute.current()) and isinstance(rules, Rules) and rules is not _PAGING_RULES:
            record.expect(rules)
            run = site.with_substitute(run, record)
        # Without rules, the tool may be one that started before a crash and has gone since.
        is_recorded = must_remember or isinstance(rules, ToolMessage) or rules.uses_the_ledger

        async with AsyncExitStack() as stack:
            watched = stack.enter_context(
                guarded_call(request.tool.name if request.tool else None, call["id"])
            )
            if schedule:
                stack.enter_context(schedule.attending(call))
            if is_recorded:
                on_any_branch = reply is not None and reply.message.id is not None
                entry = await stack.enter_async_context(
                    sole_entry(ledger, entry, call["id"], on_any_branch=on_any_branch)
                )
            if isinstance(rules, Rules) and (reason := site.prepare(entry, rules)):
                rules = refusal(call, reason)
            task = request.runtime.execution_info
            stack.callback(
                in_progress.reset,
                in_progress.set(Running(call["name"], task.task_id if task else None, call["args"])),
            )

            result: ToolResult
            guarded = None
            if entry.finished:
                result = entry.result
            elif isinstance(rules, ToolMessage):
                result = unreported(call) if entry.starts else rules
            elif not entry.starts and (obstacle := _obstacle(call, rules, messages, reply)):
                result = obstacle
            elif (
                schedule
                and reply
                and (first := await schedule.failed_predecessor(call, reply, ledger, rules.policy.max_wait))
            ):
                result = answer(call, "not_run", f"Not run: it comes after {first}, which didn't succeed.")
            else:
                guarded = GuardedCall(request, rules, run, ledger, entry, schedule)
                result = await guarded.result()

            if watched and not entry.finished:
                message = message_in(result, call["id"])
                watched.ended(outcome := outcome_in(message), message and message.content)
                guard_tripped(outcome)
            if not entry.finished and (entry.starts or entry.questions or must_remember):
                entry.finished, entry.result = True, result
                # A node may be given any object. Unrecorded, the next pass asks what came of the call.
                with suppress(TypeError) if site.as_written else nullcontext():
                    await (guarded.record_end(may_wait=site.ends_its_step) if guarded else ledger.save(entry))
            if schedule:
                schedule.report(call, result)
        return result

    @property
    def _applicable(self) -> PolicyBook:
        """A call gets one guard. So one in a graph's code also applies the project file's policies."""
        if (outer := outer_guard.get()) in (None, self):
            return self._book
        assert outer is not None
        return self._combined.get(outer) or self._combined.setdefault(outer, self._book.under(outer._book))

    def _rules_or_answer(self, request: ToolCallRequest, site: Site) -> Rules | ToolMessage:
        call = request.tool_call
        if request.tool is paging.read_result:
            return _PAGING_RULES
        if request.tool is None:
            names = [tool.name for tool in request.runtime.tools]
            hint = did_you_mean(call["name"], names, "Use one of the tools that you were given.")
            return answer(call, "unknown_tool", f'Not run: there is no tool named "{call["name"]}".{hint}')
        try:
            return self._applicable.rules(request.tool, as_written=site.as_written)
        except ConfigError as error:
            log.error("a policy doesn't fit its tool", error=str(error))
            return answer(call, "refused", f"Not run: the tool is set up wrongly, so tell the user. {error}")

    def _schedule(self, request: ToolCallRequest, reply: ModelReply | None, step: str) -> Schedule | None:
        if reply is None or len(reply.message.tool_calls) < 2:
            return None
        tools = {tool.name: tool for tool in [*request.runtime.tools, *filter(None, [request.tool])]}
        names = [call["name"] for call in reply.message.tool_calls]
        policies = {name: self._applicable.policy(name, tools.get(name)) for name in set(names)}
        return schedule_for(reply, [policies[name] for name in names], step)


def _obstacle(
    call: ToolCall, rules: Rules, messages: Sequence[Any], reply: ModelReply | None
) -> ToolMessage | None:
    """Why this call can't run at this point of the conversation, whatever its arguments."""
    failures = transcript.failures_this_turn(messages)[call["name"]]
    if rules.max_failures and failures >= rules.max_failures:
        return answer(call, "withdrawn", f"Not run. {_withdrawal(call['name'], failures)}")
    if not rules.checks_calls:
        return None
    if reply and transcript.was_refused(reply.message):
        return answer(
            call, "refused", "Not run: the provider refused or filtered the reply that made this call."
        )
    if reply and reply.was_cut_off_in(call):
        return refusal(call, "your reply hit its length limit, so the arguments may be incomplete")
    if rules.effect == "once" and any(
        rules.contract.mean_the_same(call["args"], earlier)
        for earlier in transcript.in_doubt_this_turn(messages, call["name"])
    ):
        text = "Not run: the same call may already have happened. Ask the user before repeating it."
        return answer(call, "refused", text)
    return None


def _withdrawal(name: str, failures: int) -> str:
    return f"{name} has failed {failures} times and is withdrawn until the user's next message."
