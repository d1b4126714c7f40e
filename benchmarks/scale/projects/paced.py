"""The yardstick's graphs, with a `slow_model` that streams at a real model's pace."""

import asyncio
import random
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from yardstick_graphs import ScriptedModel, approval, chat, long_answer, react, tool_turn

__all__ = ["approval", "chat", "long_answer", "slow_model", "tool_turn"]

_TOKENS_A_SECOND = 30


class PacedModel(ScriptedModel):
    """Answers with as many words as the last message says."""

    async def _astream(self, messages: Any, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        loop = asyncio.get_running_loop()
        # Real streams are not in step with each other.
        began = loop.time() + random.random() / _TOKENS_A_SECOND
        for number in range(int(messages[-1].content)):
            await asyncio.sleep(began + number / _TOKENS_A_SECOND - loop.time())
            yield ChatGenerationChunk(message=AIMessageChunk(f"w{number} "))


slow_model = react(PacedModel(tokens=0))
