"""Calls the model for one step. It shortens a request that overflows, retries, and then falls back."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import structlog
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from threadkeep.agent import model_errors, tokens
from threadkeep.agent.context import Memory, NoRoom, Prompt, View, fit
from threadkeep.agent.pairing import exchanges
from threadkeep.agent.replies import ChunkRecorder, retract
from threadkeep.errors import Superseded
from threadkeep.settings.agents import Limits
from threadkeep.telemetry.observer import guard_tripped

log = structlog.get_logger(__name__)

T = TypeVar("T")
Handler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

_MOST_OVERFLOWS = 8


@dataclass(frozen=True)
class Completion:
    response: ModelResponse[Any]
    reply: AIMessage
    chunks: ChunkRecorder
    view: View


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

    async def ask(self, request: ModelRequest[Any], prompt: Prompt, *, retries: int) -> Completion:
        """Raises ModelFailed when every model has."""
        reasons = []
        while True:
            try:
                return await self._ask_model(request, prompt, retries)
            except model_errors.ModelFailed as failure:
                reasons.append(str(failure))
            if len(self._models) == 1:
                raise model_errors.ModelFailed(" ".join(reasons))
            self._models.pop(0)
            _announce(request, "model_fallback", reason=reasons[-1], model=model_errors.name_of(self.model))

    async def _ask_model(self, request: ModelRequest[Any], prompt: Prompt, retries: int) -> Completion:
        history = exchanges(request.messages, getattr(self.model, "send_reasoning", "always"))
        # Keyed so that changing the model or the setting forgets what was learned.
        key = f"{model_errors.name_of(self.model)}/{self._limits.context_tokens}"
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
            except (GraphBubbleUp, Superseded):
                raise
            except NoRoom as no_room:
                # A learned limit is a guess, so the shortest request is still worth a try.
                if no_room.needed > ceiling:
                    raise model_errors.ModelFailed(reason or _no_room(no_room.needed, ceiling)) from None
                limit = no_room.needed
                continue
            except Exception as caught:  # Each provider's package has errors of its own.
                error = caught
            # From here on we are outside the handler: nothing raised chains the error, which may quote a key.
            retract(chunks.message_id)
            reason = model_errors.reason_for(error, self.model)
            if model_errors.is_overflow(error) and overflows < _MOST_OVERFLOWS:
                overflows += 1
                ceiling = min(self._last_size, limit) - 1
                limit = int(ceiling * model_errors.share_that_fits(error))
                self.memory = self.memory.model_copy(update={"limits": self.memory.limits | {key: limit}})
                _announce(
                    request, "context_overflow", model=model_errors.name_of(self.model), next_limit=limit
                )
                continue
            delay = model_errors.retry_delay(error, retried, self._limits.retry_delay)
            if delay is None or retried >= retries:
                raise model_errors.ModelFailed(reason)
            retried += 1
            _announce(request, "model_retry", reason=reason, retry=retried, delay=round(delay, 3))
            await asyncio.sleep(delay)

    async def _send(self, request: ModelRequest[Any], view: View, chunks: ChunkRecorder) -> Completion:
        self._last_size = view.size
        with chunks.listening():
            fitted = replace(request, model=self.model, system_message=view.system, messages=view.messages)
            response = await _cancellable(self._handler(fitted))
        reply = next(message for message in response.result if isinstance(message, AIMessage))
        self._count(reply)
        return Completion(response, reply, chunks, view)

    async def _summarize(self, messages: list[AnyMessage]) -> str:
        self._last_size = sum(map(tokens.of_message, messages))
        config: RunnableConfig = {"tags": [TAG_NOSTREAM], "run_name": "summary"}
        try:
            if self._blocking:
                # A blocking step has its own loop, which the async client's connections would outlive.
                reply = await asyncio.to_thread(self.model.invoke, messages, config)
            else:
                reply = await _cancellable(self.model.ainvoke(messages, config))
        except Exception as error:
            if isinstance(error, GraphBubbleUp | Superseded) or model_errors.is_overflow(error):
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
