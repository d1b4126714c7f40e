"""Calls the model for one step. It retries, changes a request that is turned down, and falls back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import structlog
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from threadkeep.agent import additions, reasoning, tokens
from threadkeep.agent.context import Memory, NoRoom, Prompt, View, fit
from threadkeep.agent.model_errors import Fault, ModelFailed
from threadkeep.agent.omissions import Omissions
from threadkeep.agent.openai_compatible import with_whole_details
from threadkeep.agent.pairing import exchanges
from threadkeep.agent.provider_traits import cache_settings, name_of, provider_of
from threadkeep.agent.replies import ChunkRecorder, retract
from threadkeep.errors import Superseded
from threadkeep.settings.agents import Limits
from threadkeep.telemetry.observer import guard_tripped
from threadkeep.tools.transcript import ended_with, was_refused

log = structlog.get_logger(__name__)

T = TypeVar("T")
Handler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

_MOST_OVERFLOWS = 8
_BROKEN_OFF = ("error", "failed", "insufficient_system_resource")


@dataclass(frozen=True)
class Completion:
    response: ModelResponse[Any]
    reply: AIMessage
    chunks: ChunkRecorder
    view: View
    tools: Sequence[BaseTool | dict[str, Any]]
    digest: str | None
    """Of the request, if the reply's reasoning is bound to it."""


class ModelRefused(Exception):
    """The model refused, or its provider's filter did. An error in place of a reply leaves no attempt."""

    def __init__(self, attempt: Completion | None) -> None:
        self.attempt = attempt


class _Rejected(Exception):
    """The provider may take the request with less in it."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class ModelCaller:
    """Serves one step of the agent, and keeps what the step spends and learns."""

    def __init__(
        self,
        handler: Handler,
        models: Sequence[BaseChatModel],
        limits: Limits,
        memory: Memory,
        *,
        blocking: bool,
    ) -> None:
        self.memory = memory
        self.tokens = 0
        self._handler = handler
        self._models = list(models)
        self._limits = limits
        self._blocking = blocking
        self._last_size = 0

    @property
    def model(self) -> BaseChatModel:
        return self._models[0]

    async def ask(
        self, request: ModelRequest[Any], prompt: Prompt, *, retries: int, may_call: bool = True
    ) -> Completion:
        """Raises ModelRefused, or ModelFailed when every model has."""
        reasons = []
        while True:
            try:
                return await self._ask_model(self._for_model(request, may_call), prompt, retries)
            except ModelFailed as failure:
                reasons.append(str(failure))
            if len(self._models) == 1:
                raise ModelFailed(" ".join(reasons))
            self._models.pop(0)
            _announce(request, "model_fallback", reason=reasons[-1], model=name_of(self.model))

    def _for_model(self, request: ModelRequest[Any], may_call: bool) -> ModelRequest[Any]:
        request = replace(request, model=self.model)
        if self._limits.prompt_cache and not _has_cache_marks(request):
            request = replace(request, model_settings=cache_settings(self.model) | request.model_settings)
        if not may_call:
            request = replace(request, tool_choice=provider_of(self.model).no_calls)
        return request

    async def _ask_model(self, request: ModelRequest[Any], prompt: Prompt, retries: int) -> Completion:
        name = name_of(self.model)
        transcript = reasoning.readable_by(name, request.messages)
        known = self.memory.omissions.get(name, Omissions())

        async def if_accepted(omissions: Omissions) -> Completion | None:
            memory = self.memory
            # Our notes go with the turns that they were in.
            asked = prompt if omissions.all_before == known.all_before else replace(prompt, earlier=None)
            self.memory = before
            try:
                done = await self._persist(request, omissions.applied_to(transcript), asked, retries)
            except (ModelRefused, _Rejected):
                self.memory = memory
                return None
            if omissions != known:
                self.memory = self.memory.model_copy(
                    update={"omissions": before.omissions | {name: omissions}}
                )
            return done

        before = self.memory
        if (fewer := known.to_try_again(request.messages)) and (done := await if_accepted(fewer)):
            return done
        failure: Exception
        wider: Iterable[tuple[str, Omissions]]
        try:
            return await self._persist(request, known.applied_to(transcript), prompt, retries)
        except ModelRefused as refused:
            failure, wider = refused, known.without_failed_turns(request.messages)
        except _Rejected as rejected:
            failure = ModelFailed(rejected.fault.reason)
            # The fallback model may be able to read what the user has just attached.
            has_fallback, blames = len(self._models) > 1, rejected.fault.blames_reasoning
            wider = known.wider(request.messages, blames_reasoning=blames, spare_this_turn=has_fallback)
        before = self.memory
        for what, omissions in wider:
            if not (done := await if_accepted(omissions)):
                continue
            # The fault may simply have passed. Only the whole request, refused again, shows that it hasn't.
            try:
                whole = None if what == "reasoning" else await if_accepted(known)
            except ModelFailed:
                retract(done.reply.id)
                raise
            if whole:
                retract(done.reply.id)
                return whole
            _announce(request, "content_left_out", what=what, model=name)
            return done
        raise failure

    async def _persist(
        self, request: ModelRequest[Any], transcript: list[AnyMessage], prompt: Prompt, retries: int
    ) -> Completion:
        """Shorten and retry until there is a reply. Raises ModelRefused, _Rejected or ModelFailed."""
        history = exchanges(transcript, getattr(self.model, "send_reasoning", "always"))
        # Keyed so that changing the model or the setting forgets what was learned.
        key = f"{name_of(self.model)}/{self._limits.context_tokens}"
        ceiling = self._limits.context_tokens
        limit = min(self.memory.limits.get(key, ceiling), ceiling)
        retried = overflows = 0
        reason = None
        while True:
            chunks = ChunkRecorder()
            try:
                view = await fit(history, prompt, self.memory, limit, self._summarize)
                self.memory = view.memory
                return await self._send(request, view, chunks)
            except (GraphBubbleUp, Superseded, ModelRefused):
                raise
            except NoRoom as no_room:
                # A learned limit is a guess, so the shortest request is still worth a try.
                if no_room.needed > ceiling:
                    raise ModelFailed(reason or _no_room(no_room.needed, ceiling)) from None
                limit = no_room.needed
                continue
            except Exception as error:  # Each provider's package has errors of its own.
                fault = Fault.read(error, self.model)
            # From here on we are outside the handler: nothing raised chains the error, which may quote a key.
            retract(chunks.message_id)
            reason = fault.reason
            if fault.kind == "overflow" and overflows < _MOST_OVERFLOWS:
                overflows += 1
                ceiling = min(self._last_size, limit) - 1
                limit = int(ceiling * fault.share_that_fits)
                self.memory = self.memory.model_copy(update={"limits": self.memory.limits | {key: limit}})
                _announce(request, "context_overflow", model=name_of(self.model), next_limit=limit)
                continue
            if fault.kind == "filtered":
                raise ModelRefused(None)
            delay = fault.retry_delay(retried, self._limits.retry_delay)
            if delay is None or retried >= retries:
                is_rejected = fault.kind == "rejected" or (fault.is_unexplained and not chunks.message_id)
                raise _Rejected(fault) if is_rejected else ModelFailed(reason)
            retried += 1
            _announce(request, "model_retry", reason=reason, retry=retried, delay=round(delay, 3))
            await asyncio.sleep(delay)

    async def _send(self, request: ModelRequest[Any], view: View, chunks: ChunkRecorder) -> Completion:
        self._last_size = view.size
        apart = provider_of(self.model).text_after_results
        noted = additions.with_notes(view.messages, view.earlier_notes, view.added.note, apart=apart)
        head = reasoning.Preamble(view.system, request.tools, request.response_format is not None)
        messages = reasoning.still_valid(head, noted)
        with chunks.listening():
            fitted = replace(request, system_message=view.system, messages=messages)
            response = await _cancellable(self._handler(fitted))
        reply = with_whole_details(next(one for one in response.result if isinstance(one, AIMessage)))
        self._count(reply)
        digest = reasoning.digest_of(head, messages) if reasoning.is_bound(reply) else None
        done = Completion(response, reply, chunks, view, request.tools, digest)
        if was_refused(reply):
            retract(reply.id)
            raise ModelRefused(done)
        if ended_with(reply, _BROKEN_OFF):
            chunks.message_id = reply.id
            raise RuntimeError(f"the reply broke off ({reply.response_metadata.get('finish_reason')})")
        return done

    async def _summarize(self, messages: list[AnyMessage]) -> str:
        self._last_size = sum(map(tokens.of_message, messages))
        config: RunnableConfig = {
            "tags": [TAG_NOSTREAM],
            "run_name": "summary",
            # As LangChain marks the calls of its own summaries.
            "metadata": {"lc_source": "summarization"},
        }
        try:
            if self._blocking:
                # A blocking step has its own loop, which the async client's connections would outlive.
                reply = await asyncio.to_thread(self.model.invoke, messages, config)
            else:
                reply = await _cancellable(self.model.ainvoke(messages, config))
        except Exception as error:
            if (
                isinstance(error, GraphBubbleUp | Superseded)
                or Fault.read(error, self.model).kind == "overflow"
            ):
                raise
            log.warning("a summary failed, so an excerpt stands in for it", error=type(error).__name__)
            return ""
        self._count(reply)
        return str(reply.text)

    def _count(self, reply: AIMessage) -> None:
        usage = reply.usage_metadata
        self.tokens += usage["total_tokens"] if usage else self._last_size + tokens.of_message(reply)


async def _cancellable(call: Awaitable[T]) -> T:
    """Cancel the call until it ends.

    ChatOpenAI awaits each chunk with `asyncio.wait_for`, which on Python 3.11 loses a cancel that comes
    together with a chunk.
    """
    task = asyncio.ensure_future(call)
    try:
        return await asyncio.shield(task)
    finally:
        while not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=0.05)


def _has_cache_marks(request: ModelRequest[Any]) -> bool:
    """Providers allow only four, so an agent that sets its own is left to it."""
    contents = (message.content for message in (request.system_message, *request.messages) if message)
    blocks = [block for content in contents if not isinstance(content, str) for block in content]
    return any(isinstance(block, dict) and block.keys() & {"cache_control", "cachePoint"} for block in blocks)


def _announce(request: ModelRequest[Any], event: str, **fields: Any) -> None:
    request.runtime.stream_writer({"type": event, **fields})
    guard_tripped(event)
    # A provider's words may quote the conversation, so they stay out of the log.
    log.warning(event.replace("_", " "), **{key: value for key, value in fields.items() if key != "reason"})


def _no_room(needed: int, limit: int) -> str:
    return (
        f"The prompt, the tool schemas and the shortest form of the question take about {needed} tokens, "
        f"and context_tokens is {limit}. Raise it, shorten the prompt or list fewer tools."
    )
