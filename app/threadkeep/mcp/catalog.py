"""A server's tools as LangChain tools that outlive its restarts."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.config import get_stream_writer
from pydantic import Field

from threadkeep.errors import CallFailed, CallNotSent
from threadkeep.graphs.scope import CONFIG_KEY_IDEMPOTENCY, current_scope
from threadkeep.mcp.call import McpCall
from threadkeep.mcp.content import CallResult, read_answer
from threadkeep.mcp.framing import Message
from threadkeep.mcp.portable_schema import portable
from threadkeep.tasks import running_loop
from threadkeep.upstream.base_tool import WholeArgumentsTool

Send = Callable[[McpCall], Coroutine[Any, Any, Message]]


class McpTool(WholeArgumentsTool):
    """Not the adapter's tool, which can't send `_meta` and takes an argument called `config` for its own."""

    server: str
    remote_name: str
    send: Send = Field(exclude=True, repr=False)
    loop: Any = Field(exclude=True, repr=False)
    """The event loop that the server's session lives on."""
    reports_failures: bool = False
    """Answer a model's tool call with an error message instead of raising CallFailed."""

    async def _arun(self, arguments: dict[str, Any], tool_call_id: str | None, config: RunnableConfig) -> Any:
        work = self._call(arguments, tool_call_id, config)
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def _run(self, arguments: dict[str, Any], tool_call_id: str | None, config: RunnableConfig) -> Any:
        if running_loop() is self.loop:
            raise CallNotSent(
                f"{self.name}.invoke() would block the event loop that it needs. Use await ainvoke() here."
            )
        return asyncio.run_coroutine_threadsafe(
            self._call(arguments, tool_call_id, config), self.loop
        ).result()

    async def _call(self, arguments: dict[str, Any], tool_call_id: str | None, config: RunnableConfig) -> Any:
        configurable = config.get("configurable", {}) if config else {}
        call = McpCall(
            server=self.server,
            remote_name=self.remote_name,
            name=self.name,
            arguments=arguments,
            tool_call_id=tool_call_id,
            idempotency_key=configurable.get(CONFIG_KEY_IDEMPOTENCY),
            scope=current_scope.get(),
            write=_stream_writer(),
            pause_guard=configurable.get("pause_timeout"),
        )
        try:
            result = read_answer(self.server, await self.send(call))
        except CallFailed as error:
            if tool_call_id is None or not self.reports_failures:
                raise
            result = CallResult(str(error), failed=True)
        if tool_call_id is not None:
            status = "error" if result.failed else "success"
            return ToolMessage(
                result.text,
                artifact=result.artifact,
                tool_call_id=tool_call_id,
                name=self.name,
                status=status,
            )
        if result.failed:
            raise ToolException(result.text)
        return result.text


def _stream_writer() -> Callable[[Any], None] | None:
    try:
        return get_stream_writer()
    except (KeyError, RuntimeError):
        return None


@dataclass
class Catalog:
    """A server's current tools. A tool stays the same object for as long as it is listed unchanged."""

    _server: str
    _hidden: Collection[str]
    _send: Send
    tools: list[BaseTool] = field(default_factory=list)

    def update(self, listed: list[BaseTool]) -> None:
        known = {tool.name: tool for tool in self.tools}
        current: dict[str, BaseTool] = {}
        for entry in listed:
            if entry.name not in self._hidden:
                tool = self._supervised(entry)
                old = known.get(tool.name)
                same = old and (old.description, old.metadata) == (tool.description, tool.metadata)
                current.setdefault(tool.name, old if old and same else tool)
        self.tools = list(current.values())

    def _supervised(self, entry: BaseTool) -> McpTool:
        hints = entry.metadata or {}
        schema = entry.args_schema if isinstance(entry.args_schema, dict) else {}
        return McpTool(
            name=tool_name(self._server, entry.name),
            # Some providers reject an empty description.
            description=entry.description.strip() or f"The tool {entry.name} of {self._server}.",
            args_schema=portable(schema),
            metadata={
                "mcp_server": self._server,
                "read_only": hints["readOnlyHint"],
                "idempotent": hints["idempotentHint"],
                "input_schema": schema,
            },
            server=self._server,
            remote_name=entry.name,
            send=self._send,
            loop=asyncio.get_running_loop(),
        )


_LONGEST = 64
_LEGAL = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_LONGEST - 1}}}")
_DIGEST_LENGTH = 8


def tool_name(server: str, tool: str) -> str:
    """`server__tool`, or its nearest legal spelling with a digest of the original.

    It depends on no other tool, so a change in the list can't move a name, and with it a policy.
    """
    name = f"{server}__{tool}"
    # Otherwise server "a" with tool "b__c" and server "a__b" with tool "c" would share a name.
    splits_one_way = name.index("__") == len(server)
    if splits_one_way and _LEGAL.fullmatch(name):
        return name
    digest = hashlib.sha256(f"{len(server)}:{name}".encode()).hexdigest()[:_DIGEST_LENGTH]
    stem = re.sub(r"^(?=[0-9-])|[^A-Za-z0-9_-]", "_", name)
    return f"{stem[: _LONGEST - _DIGEST_LENGTH - 1]}_{digest}"
