"""One step of the agent: from a request to the messages that are stored.

It runs inside a wrap hook, not in nodes before and after the model, because each node costs a checkpoint.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NotRequired
from uuid import uuid4

import structlog
from langchain.agents.middleware import AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.channels import UntrackedValue
from langgraph.types import Command

from threadkeep.agent import additions, request_note, tokens
from threadkeep.agent.context import Memory, Prompt, extended
from threadkeep.agent.dynamic import DynamicPart
from threadkeep.agent.model_calls import Completion, Handler, ModelCaller, ModelRefused
from threadkeep.agent.model_errors import ModelFailed
from threadkeep.agent.output_schema import AnswerSchema
from threadkeep.agent.provider_traits import name_of, provider_of
from threadkeep.agent.replies import mend, retract
from threadkeep.agent.turn import REASONS, StopReason, Turn
from threadkeep.settings.agents import Limits
from threadkeep.telemetry.observer import guard_tripped
from threadkeep.tools.transcript import ended_with, hit_length_limit, refusal_in
from threadkeep.usage.meter import usd_so_far

log = structlog.get_logger(__name__)

_TRIES = 3
_CLOSING = (
    "You can call no more tools until the user's next message, because {}. "
    "Answer now from what you have, and say what is left undone."
)
_REFUSED = "I can't answer that: the model or its provider refused."
_WAS_EMPTY = "Your last reply was empty. Answer, or call a tool."
_DID_NOT_FIT = "Your last answer was not accepted: {}. Give it again, mended."


class GuardedState(AgentState[Any]):
    context_memory: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    # Never checkpointed, so that the clock stands still while a run is paused or its server is down.
    last_reply_at: NotRequired[Annotated[float, UntrackedValue, PrivateStateAttr]]
    usd_at_last_reply: NotRequired[Annotated[float, UntrackedValue, PrivateStateAttr]]


@dataclass
class _StepResult:
    reply: AIMessage
    stop_reason: str | None
    attempt: Completion | None = None
    results: list[BaseMessage] = field(default_factory=list)
    structured: Any = None


class ModelGuard:
    def __init__(
        self,
        limits: Limits,
        *,
        fallback_model: BaseChatModel | None = None,
        dynamic: DynamicPart | None = None,
        output_schema: dict[str, Any] | None = None,
        instructions: Callable[[], list[str]] = list,
    ) -> None:
        self._limits = limits
        self._fallback = fallback_model
        self._dynamic = dynamic
        self._instructions = instructions
        self._schema = None if output_schema is None else AnswerSchema(output_schema)
        self._tool_sizes: dict[str, tuple[BaseTool, int]] = {}

    async def call(
        self,
        request: ModelRequest[Any],
        handler: Handler,
        notes: Sequence[str] = (),
        outages: Sequence[str] = (),
        *,
        context: str = "",
        blocking: bool = False,
    ) -> ExtendedModelResponse[Any]:
        """`notes` are told to the model now, and `outages` and the client's `context` when they change."""
        state: dict[str, Any] = dict(request.state)
        began = time.monotonic()
        usd = usd_so_far() if self._limits.usd_budget else 0
        since_reply = began - state.get("last_reply_at", began), usd - state.get("usd_at_last_reply", 0)
        turn = Turn.of(state["messages"], *since_reply)
        memory = Memory.read(state.get("context_memory"))
        models = [request.model, self._fallback] if self._fallback else [request.model]
        # A model that failed earlier in the turn would likely cost its retries again at every step.
        caller = ModelCaller(
            handler, models[::-1] if turn.on_fallback else models, self._limits, memory, blocking=blocking
        )

        prompt = await self._prompt(request, notes, outages, context)
        try:
            if limit := turn.limit_reached(self._limits):
                outcome = await self._close(caller, request, prompt, limit)
            else:
                outcome = await self._step(caller, request, prompt)
        except ModelRefused as refused:
            outcome = _StepResult(_refusal(refused.attempt), "refused", refused.attempt)

        note: dict[str, Any] = {
            "stop_reason": outcome.stop_reason,
            "turn_tokens": turn.tokens + caller.tokens,
            "turn_usd": round(turn.usd + usd_so_far() - usd, 12) if self._limits.usd_budget else None,
            "turn_seconds": round(turn.seconds + time.monotonic() - began, 3)
            if self._limits.time_budget
            else None,
            "fallback": caller.model is self._fallback or None,
        }
        if outcome.attempt:
            note |= self._record_of(outcome.attempt, prompt, name_of(caller.model), state["messages"])
        note = {key: value for key, value in note.items() if value is not None}
        metadata = {**outcome.reply.response_metadata, request_note.KEY: note}
        reply = outcome.reply.model_copy(update={"response_metadata": metadata})
        if outcome.stop_reason not in (None, "answered"):
            # "refused" already counts the calls that a policy refuses.
            guard_tripped("model_refused" if outcome.stop_reason == "refused" else outcome.stop_reason)
            log.info("an agent stopped early", reason=outcome.stop_reason, steps=turn.steps)
            request.runtime.stream_writer({"type": "agent_stopped", "reason": outcome.stop_reason})

        update: dict[str, Any] = {}
        if caller.memory != memory:
            update["context_memory"] = caller.memory.model_dump()
        if self._limits.time_budget:
            update["last_reply_at"] = time.monotonic()
        if self._limits.usd_budget:
            update["usd_at_last_reply"] = usd_so_far()
        if self._schema and outcome.structured is None and state.get("structured_response") is not None:
            update["structured_response"] = None
        response = ModelResponse([reply, *outcome.results], outcome.structured)
        return ExtendedModelResponse(response, Command(update=update) if update else None)

    def _record_of(
        self, attempt: Completion, prompt: Prompt, model: str, transcript: Sequence[AnyMessage]
    ) -> dict[str, Any]:
        names = [_name(tool) for tool in attempt.tools]
        sent = request_note.describe(attempt.view, names, transcript, bool(self._limits.show_prompt))
        sent |= {"model": model, "digest": attempt.digest} if attempt.digest else {"model": model}
        added = attempt.view.added
        return {"sent": sent, additions.KEY: added.encrypted() if added.is_news(prompt.earlier) else None}

    async def _step(self, caller: ModelCaller, request: ModelRequest[Any], prompt: Prompt) -> _StepResult:
        asked = prompt
        for _ in range(_TRIES):
            attempt = await caller.ask(request, asked, retries=self._limits.model_retries)
            if attempt.response.structured_response is not None or len(attempt.response.result) > 1:
                # LangChain has already handled this reply under the agent's own response_format.
                structured, results = attempt.response.structured_response, attempt.response.result[1:]
                return _StepResult(
                    attempt.reply, None if structured is None else "answered", attempt, results, structured
                )
            reply, refusals = mend(attempt.reply, attempt.chunks, request.state["messages"])
            if refusals:
                guard_tripped("malformed_call")
            if reply.tool_calls:
                return _StepResult(reply, None, attempt, list(refusals))
            if _is_empty(reply):
                failure, asked = "empty_replies", replace(prompt, notes=[*prompt.notes, _WAS_EMPTY])
            else:
                try:
                    reason = "max_tokens" if hit_length_limit(reply) else "answered"
                    return _StepResult(reply, reason, attempt, structured=self._structured(reply))
                except ValueError as mistake:
                    failure = "invalid_output"
                    asked = replace(prompt, notes=[*prompt.notes, _DID_NOT_FIT.format(mistake)])
            retract(reply.id)
        return _StepResult(_written_by_us(self._limits.fallback_answer), failure, attempt)

    async def _close(
        self, caller: ModelCaller, request: ModelRequest[Any], prompt: Prompt, limit: StopReason
    ) -> _StepResult:
        """Ask for an answer with no calls. The turn ends with one even if the model gives none."""
        prompt = replace(prompt, notes=[*prompt.notes, _CLOSING.format(REASONS[limit])])
        ours = _written_by_us(f"I stopped before finishing, because {REASONS[limit]}.")
        request = replace(request, tool_choice=None, response_format=None)
        retries = min(self._limits.model_retries, 1)
        try:
            attempt = await caller.ask(request, prompt, retries=retries, may_call=False)
            if attempt.reply.tool_calls and provider_of(caller.model).no_calls is None:
                # This provider can't forbid calls, so only taking the tools away will do.
                retract(attempt.reply.id)
                attempt = await caller.ask(replace(request, tools=[]), prompt, retries=retries)
        except ModelFailed:
            log.warning("the model failed to give a closing answer")
            return _StepResult(ours, limit)
        reply = attempt.reply
        if not (reply.tool_calls or reply.invalid_tool_calls or _is_empty(reply)):
            try:
                return _StepResult(reply, limit, attempt, structured=self._structured(reply))
            except ValueError:
                return _StepResult(reply, limit, attempt)
        retract(reply.id)
        return _StepResult(ours, limit, attempt)

    async def _prompt(
        self, request: ModelRequest[Any], notes: Sequence[str], outages: Sequence[str], context: str
    ) -> Prompt:
        earlier = additions.Earlier.of(request.messages)
        dynamic = await self._dynamic.text(request) if self._dynamic else ""
        # These may change too, so they travel with the dynamic prompt.
        told = [*self._instructions(), *filter(None, [context])]
        if told and (dynamic is not None or earlier is None or earlier.is_first):
            dynamic = "\n\n".join(filter(None, [dynamic, *told]))
        return Prompt(
            fixed=extended(request.system_message, [self._schema.instruction] if self._schema else []),
            dynamic=dynamic,
            notes=notes,
            tool_tokens=sum(
                map(self._size_of, request.tools), tokens.TOOL_INSTRUCTIONS if request.tools else 0
            ),
            outages=outages,
            earlier=earlier,
        )

    def _size_of(self, tool: BaseTool | dict[str, Any]) -> int:
        if isinstance(tool, dict):
            return tokens.of_json(tool)
        known = self._tool_sizes.get(tool.name)
        if known is None or known[0] is not tool:
            known = self._tool_sizes[tool.name] = tool, tokens.of_json(convert_to_openai_tool(tool))
        return known[1]

    def _structured(self, reply: AIMessage) -> Any:
        return self._schema.parse(reply.text) if self._schema else None


def _name(tool: BaseTool | dict[str, Any]) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    return str(tool.get("function", tool).get("name") or tool.get("type"))


def _is_empty(reply: AIMessage) -> bool:
    return not reply.text.strip() and all(
        block["type"] in ("text", "reasoning") for block in reply.content_blocks
    )


def _refusal(attempt: Completion | None) -> AIMessage:
    """Nothing of a filtered reply is kept, least of all its calls."""
    if attempt is None:
        return _written_by_us(_REFUSED)
    reply = attempt.reply
    # A Bedrock guardrail puts its owner's own words in place of the reply.
    words = reply.text if ended_with(reply, ["guardrail_intervened"]) else refusal_in(reply)
    kept = {"usage_metadata": reply.usage_metadata, "response_metadata": reply.response_metadata}
    return _written_by_us(words.strip() or _REFUSED).model_copy(update=kept)


def _written_by_us(text: str) -> AIMessage:
    return AIMessage(text, id=str(uuid4()))
