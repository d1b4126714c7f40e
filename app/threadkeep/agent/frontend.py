"""What a client adds to a declared agent for one run: frontend tools, and context for the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.types import Command

from threadkeep.tools import frontend_calls
from threadkeep.tools.paging import read_result
from threadkeep.wire import Json


@dataclass(frozen=True)
class Frontend:
    tools: dict[str, Json] = field(default_factory=dict)
    """By name, as providers take them."""
    context: str = ""

    @classmethod
    def of(cls, request: ModelRequest[Any], is_reserved: Callable[[str], bool]) -> Self:
        """A tool with the name of one of the server's is left out. Any caller can set this, to anything."""
        given = get_config()["configurable"].get(frontend_calls.SETTING)
        own = {read_result.name, *(tool.name for tool in request.tools if isinstance(tool, BaseTool))}
        tools: dict[str, Json] = {}
        for tool in _objects(given, "tools"):
            name, schema = str(tool.get("name")), tool.get("parameters")
            if name in own or is_reserved(name) or not frontend_calls.LEGAL_NAME.fullmatch(name):
                request.runtime.stream_writer({"type": "frontend_tool_ignored", "name": name[:100]})
                continue
            function = {
                "name": name,
                "description": str(tool.get("description", "")),
                # Not through `portable`: inlining references would let a small request hold up the server.
                "parameters": {
                    "properties": {},
                    **(schema if isinstance(schema, dict) else {}),
                    "type": "object",
                },
            }
            tools.setdefault(name, {"type": "function", "function": function})
        told = [f"{one.get('description')}: {one.get('value')}" for one in _objects(given, "context")]
        return cls(tools, "\n".join(["The user's app reports:", *told]) if told else "")

    def offer(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        return replace(request, tools=[*request.tools, *self.tools.values()]) if self.tools else request

    def set_aside(self, step: ExtendedModelResponse[Any]) -> ExtendedModelResponse[Any]:
        """The step, with a placeholder for each call that is the client's to run."""
        reply, *results = step.model_response.result
        answered = {result.tool_call_id for result in results if isinstance(result, ToolMessage)}
        calls = reply.tool_calls if isinstance(reply, AIMessage) else []
        step.model_response.result += [
            frontend_calls.placeholder(call)
            for call in calls
            if call["name"] in self.tools and call["id"] not in answered
        ]
        return step


def end_if_waiting(messages: Sequence[AnyMessage]) -> ExtendedModelResponse[Any] | None:
    """A step that ends the run, if the model's latest reply waits for a result from the client."""
    results = takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages))
    if any(frontend_calls.is_placeholder(result.response_metadata) for result in results):
        return ExtendedModelResponse(ModelResponse([]), Command(update={"jump_to": "end"}))
    return None


def _objects(given: Any, key: str) -> list[Json]:
    found = given.get(key) if isinstance(given, dict) else None
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []
