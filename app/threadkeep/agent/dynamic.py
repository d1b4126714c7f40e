"""The part of the prompt that is fetched anew for each step."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog
from langchain.agents.middleware import ModelRequest
from langgraph.errors import GraphBubbleUp

from threadkeep.errors import Superseded
from threadkeep.tasks import call_function

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class DynamicPart:
    function: Callable[..., Any]
    """Sync or async. It takes nothing, or the ModelRequest."""
    timeout: float = 10

    async def text(self, request: ModelRequest[Any]) -> str | None:
        """None if the function fails: the agent is more use without this text than not at all."""
        try:
            arguments = [request] if inspect.signature(self.function).parameters else []
            value = await call_function(self.function, *arguments, seconds=self.timeout)
        except (GraphBubbleUp, Superseded):
            raise
        except Exception as error:
            log.warning("a dynamic prompt failed", error=type(error).__name__)
            request.runtime.stream_writer({"type": "dynamic_prompt_failed", "error": type(error).__name__})
            return None
        if value is None or isinstance(value, str):
            return value or ""
        return json.dumps(value, ensure_ascii=False, default=str)
