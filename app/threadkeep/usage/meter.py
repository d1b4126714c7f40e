"""Records what each model call of an attempt cost. It listens to LangChain, and so works in any graph."""

import asyncio
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from threadkeep.db import rows
from threadkeep.db.pool import Database, until_available
from threadkeep.db.rows import Row, Rows, Sink
from threadkeep.errors import ThreadkeepError
from threadkeep.telemetry.metrics import Metrics
from threadkeep.telemetry.providers import ModelName
from threadkeep.usage import records
from threadkeep.usage.prices import PriceList, Tokens
from threadkeep.usage.totals import Usage, added_up

_CHARS_PER_TOKEN = 4

_late: set[asyncio.Task[None]] = set()

current_meter: ContextVar["Meter | None"] = ContextVar("threadkeep_meter", default=None)
# Not through the run's config, which a call that brings its own `callbacks` would replace.
register_configure_hook(current_meter, inheritable=True)


def usd_so_far() -> float:
    """The known cost of this attempt's calls."""
    if (meter := current_meter.get()) is None:
        raise ThreadkeepError("usd_budget works only in a Threadkeep server, which has the prices.")
    return meter.usd_since(0)


@dataclass(frozen=True)
class Account:
    """Whom and what an attempt's calls are put down to."""

    run_id: UUID
    attempt: int
    thread_id: UUID
    graph_id: str
    spender: str | None


@dataclass
class _OpenCall:
    model: ModelName
    prompt: list[BaseMessage] | list[str]
    written: float = 0
    """An estimate of the tokens streamed so far."""


class ModelListener(BaseCallbackHandler):
    ignore_chain = True
    ignore_agent = True
    ignore_retriever = True
    ignore_retry = True
    ignore_custom_event = True


@dataclass(eq=False)
class Meter(ModelListener):
    """Its callbacks may come on any thread. Make it, and call its other methods, on the server's loop."""

    run_inline = True

    account: Account
    prices: PriceList
    db: Database
    sink: Sink
    metrics: Metrics
    is_awaited: bool = False
    """Whether a cap reads the rows, which then can't wait for the end of a long step."""
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _open: dict[UUID, _OpenCall] = field(default_factory=dict)
    _calls: list[tuple[float, Row]] = field(default_factory=list)
    _sent: int = 0
    _is_closed: bool = False

    def usd_since(self, moment: float) -> float:
        """`moment` is of `time.monotonic`."""
        return float(sum(row["usd"] or 0 for ended, row in self._calls if ended >= moment))

    def forget(self, key: UUID) -> None:
        """The call was refused before it was sent."""
        self._open.pop(key, None)

    def close(self) -> None:
        """Before the attempt's last commit. LangChain doesn't report a call whose task was cancelled."""
        for key in list(self._open):
            self._cut_short(key)
        self._send()
        self._is_closed = True

    async def total(self) -> Usage:
        """Of the whole run, with its earlier attempts."""
        run_id, attempt, earlier = self.account.run_id, self.account.attempt, Usage()
        if attempt > 1:
            earlier = await until_available(lambda: records.before_attempt(self.db, run_id, attempt))
        return added_up([earlier, *(_usage_of(row) for _, row in self._calls)])

    async def store_past_the_fence(self) -> None:
        """For an attempt whose writes were refused: its calls are paid for all the same."""
        self.close()
        if self._calls:
            await self._store(self._calls)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **more: Any
    ) -> None:
        self._start(run_id, _OpenCall(ModelName.of(serialized, more.get("metadata")), messages[0]))

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **more: Any) -> None:
        self._start(run_id, _OpenCall(ModelName.of(serialized, more.get("metadata")), prompts))

    def _start(self, key: UUID, call: _OpenCall) -> None:
        self._open[key] = call
        self.prices.prepare_for(call.model)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **_: Any) -> None:
        if call := self._open.get(run_id):
            # Some providers send whole sentences at once.
            call.written += max(len(token) / _CHARS_PER_TOKEN, 1) if isinstance(token, str) else 1

    on_stream_event = on_llm_new_token  # type: ignore[assignment]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if (call := self._open.pop(run_id, None)) is None:
            return
        # Each choice of one reply repeats the usage of all.
        choice = response.generations[0][0] if response.generations and response.generations[0] else None
        reply = getattr(choice, "message", None)
        usage = getattr(reply, "usage_metadata", None) or {}
        if usage.get("total_cost") == 0:
            return  # LangChain's own cache answered.
        about = getattr(reply, "response_metadata", {})
        if (tokens := Tokens.reported(usage)) != Tokens():
            self._record(call, tokens, about)
        else:
            written = count_tokens_approximately([reply or (choice.text if choice else "")])
            self._record(call, _estimate(call, written), about, estimated=True)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._cut_short(run_id)

    def _cut_short(self, key: UUID) -> None:
        if (call := self._open.pop(key, None)) is None:
            return
        # Tokens are reported last. Without an estimate, cancelling just before the end would be free.
        tokens = _estimate(call, round(call.written)) if call.written else Tokens()
        self._record(call, tokens, {}, estimated=bool(call.written))

    def _record(
        self, call: _OpenCall, tokens: Tokens, reply: Mapping[str, Any], *, estimated: bool = False
    ) -> None:
        usd, reported = self.prices.usd(call.model, tokens, reply), Tokens() if estimated else tokens
        row = {
            **vars(self.account),
            "call_id": uuid4(),
            # A factory may take the name from a caller, and text can't hold U+0000.
            "model": call.model.name.replace("\0", "")[:200],
            "input_tokens": reported.input,
            "output_tokens": reported.output,
            "total_tokens": reported.input + reported.output,
            "cached_tokens": reported.cache_read,
            "usd": usd and round(usd, 12),
            "estimated": estimated,
        }
        self._calls.append((time.monotonic(), row))
        labels = self.account.graph_id, self.metrics.model_names.label(call.model.name)
        if usd is None:
            self.metrics.unpriced_calls.labels(*labels).inc()
        else:
            self.metrics.usd.labels(*labels).inc(usd)
        self._loop.call_soon_threadsafe(self._send)

    def _send(self) -> None:
        """Hand the new rows to the run's next commit."""
        unsent = self._calls[self._sent :]
        self._sent += len(unsent)
        for _, row in unsent:
            self.sink.rows.add(records.CALLS, row)
        if unsent and self._is_closed:
            # A task that the graph left behind made the call, and there is no next commit.
            _late.add(task := self._loop.create_task(self._store(unsent)))
            task.add_done_callback(_late.discard)
        elif unsent and self.is_awaited:
            self.sink.commit_soon()

    async def _store(self, calls: list[tuple[float, Row]]) -> None:
        batch = Rows()
        for _, row in calls:
            batch.add(records.CALLS, row)

        async def insert() -> None:
            async with self.db.connection() as conn:
                await rows.write(conn, batch)

        await until_available(insert)


def _estimate(call: _OpenCall, output: int) -> Tokens:
    return Tokens(count_tokens_approximately(call.prompt), output)


def _usage_of(row: Row) -> Row:
    return {**row, "unpriced_calls": int(row["usd"] is None), "estimated_calls": int(row["estimated"])}
