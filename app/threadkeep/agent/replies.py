"""Watching a reply as it streams, and mending it before it is stored."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk
from langchain_core.runnables.config import merge_configs
from langgraph.config import get_config
from langgraph.graph.message import push_message

from threadkeep.agent import tokens
from threadkeep.agent.pairing import usable_id
from threadkeep.tools.results import answer
from threadkeep.tools.transcript import hit_length_limit, with_calls
from threadkeep.upstream.pregel import ambient_config

_NOT_JSON = (
    "Not run: the arguments are not one complete JSON object. Call it again with valid JSON. You sent: {}"
)
_CUT_OFF = (
    "Not run: your reply reached its length limit inside this call. Call it again with shorter arguments."
)
_NO_NAME = "Not run: the call names no tool. Call it again with a tool's name."


class ChunkRecorder(BaseCallbackHandler):
    """Keeps what the finished message loses: LangChain completes streamed arguments that were cut off."""

    run_inline = True

    def __init__(self) -> None:
        self.message_id: str | None = None
        self.call_chunks: list[AIMessageChunk] = []

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **kwargs: Any
    ) -> None:
        if isinstance(chunk, ChatGenerationChunk) and isinstance(chunk.message, AIMessageChunk):
            self.message_id = chunk.message.id
            if chunk.message.tool_call_chunks:
                self.call_chunks.append(chunk.message)

    @contextmanager
    def listening(self) -> Iterator[None]:
        # create_agent calls the model with no config, so the one in the context is the only way in.
        config = get_config()
        callbacks = merge_configs({"callbacks": config.get("callbacks")}, {"callbacks": [self]})["callbacks"]
        with ambient_config({**config, "callbacks": callbacks}):
            yield


def retract(message_id: str | None) -> None:
    """Tell clients of the `messages` stream to drop a reply that won't be stored."""
    if message_id is not None:
        push_message(RemoveMessage(message_id), state_key=None)


def mend(
    reply: AIMessage, chunks: ChunkRecorder, transcript: Sequence[AnyMessage]
) -> tuple[AIMessage, list[ToolMessage]]:
    """Give each call an id that is unique in the thread, and answer at once those that must not run."""
    made = list(_calls_as_written(reply, chunks))
    if not made:
        return reply, []

    taken = {call["id"] or "" for m in transcript if isinstance(m, AIMessage) for call in m.tool_calls}
    calls: list[ToolCall] = []
    refusals = []
    for position, (given_id, name, written) in enumerate(made):
        call_id = usable_id(given_id, taken, f"{reply.id}/{position}")
        taken.add(call_id)
        args = _parse(written)
        if position == len(made) - 1 and hit_length_limit(reply):
            problem = _CUT_OFF
        elif args is None:
            problem = _NOT_JSON.format(tokens.cut_text(written, 100))
        elif not name:
            problem = _NO_NAME
        else:
            calls.append(ToolCall(name=name, args=args, id=call_id, type="tool_call"))
            continue
        # It stays among the calls, so that the agent goes on; having a result keeps it from running.
        calls.append(ToolCall(name=name or "unnamed", args={}, id=call_id, type="tool_call"))
        refusals.append(answer(calls[-1], "refused", problem))
    intact = calls == reply.tool_calls and not reply.invalid_tool_calls
    return reply if intact else with_calls(reply, calls), refusals


def _calls_as_written(
    reply: AIMessage, chunks: ChunkRecorder
) -> Iterator[tuple[str | None, str | None, str]]:
    if chunks.call_chunks and chunks.message_id == reply.id:
        for chunk in add_ai_message_chunks(*chunks.call_chunks).tool_call_chunks:
            yield chunk["id"], chunk["name"], chunk["args"] or ""
        return
    for call in reply.tool_calls:
        yield call["id"], call["name"], json.dumps(call["args"], default=str)
    for invalid in reply.invalid_tool_calls:
        yield invalid["id"], invalid["name"], invalid["args"] or "nothing"


def _parse(written: str) -> dict[str, Any] | None:
    try:
        args = json.loads(written.strip() or "{}", strict=False)
        # NaN passes every range check, and neither it nor a lone surrogate can be stored.
        json.dumps(args, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return args if isinstance(args, dict) else None
