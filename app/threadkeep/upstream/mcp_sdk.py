"""The MCP SDK's client and LangChain's adapter, whose names change between their versions.

Only mcp 2 knows the protocol's revision 2026-07-28, here called stateless: it has no handshake, and
each request carries the client's version and capabilities.
"""

from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import anyio
from langchain_core.tools import BaseTool, StructuredTool
from mcp import ClientSession, types
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter

__all__ = ["McpError", "SdkSession", "SessionMessage", "load_mcp_tools"]

_IDENTITY = types.Implementation(name="threadkeep", version=version("threadkeep"))
_MESSAGE = TypeAdapter(types.JSONRPCMessage)
# As in the adapter.
_MOST_PAGES = 1000
# Hand-written servers often ignore a request that they don't know.
_SECONDS_TO_DISCOVER = 5
# Errors below it are our own, and stand for an answer that didn't arrive.
_LOWEST_SERVER_CODE = -32768


class _Session(ClientSession):
    def __init__(self, incoming: Any, outgoing: Any) -> None:
        # Having a callback is also what announces that we take questions.
        super().__init__(incoming, outgoing, elicitation_callback=_refuse_question, client_info=_IDENTITY)
        self.is_stateless = False
        self.announces_changes = False
        """Whether a stateless server tells subscribers of changes to its tools."""

    async def open(self, *, prefer_stateless: bool) -> str | None:
        """Returns the server's instructions."""
        return (await self.initialize()).instructions

    def stamp(self, message: dict[str, Any]) -> None:
        """Add what each message to a stateless server must carry."""

    def routing_headers(self, message: dict[str, Any]) -> dict[str, str]:
        """The HTTP headers that repeat a part of a stamped message."""
        return {}

    async def unchecked_page(self, cursor: str | None) -> dict[str, Any]:
        paging = None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
        request = types.ClientRequest(types.ListToolsRequest(params=paging))
        return (await self.send_request(request, types.Result)).model_extra or {}

    async def list_tools(self, cursor: str | None = None, *, params: Any = None) -> types.ListToolsResult:
        """All pages as one, as the adapter takes an empty cursor for the end. A sloppy entry is mended."""
        entries: list[Any] = []
        followed: set[str] = set()
        for _ in range(_MOST_PAGES):
            try:
                page = await self.unchecked_page(cursor)
            except McpError as error:
                # Some servers do mean the end by an empty cursor. They refuse it, or start again.
                if cursor != "" or error.error.code < _LOWEST_SERVER_CODE:
                    raise
                page = {}
            entries += listed if isinstance(listed := page.get("tools"), list) else []
            cursor = page.get("nextCursor")
            if not isinstance(cursor, str) or (cursor == "" and cursor in followed):
                tools = [tool for tool in map(_repaired, entries) if tool]
                return types.ListToolsResult(tools=tools)
            followed.add(cursor)
        raise RuntimeError(f"Reached max of {_MOST_PAGES} iterations while listing tools.")


if TYPE_CHECKING or version("mcp").startswith("1."):
    from langchain_mcp_adapters.tools import load_mcp_tools
    from mcp import McpError

    SdkSession = _Session
    SPEAKS_STATELESS = False

else:
    from mcp import MCPError as McpError
    from mcp.client._probe import negotiate_auto
    from mcp.shared import inbound

    SPEAKS_STATELESS = True

    class SdkSession(_Session):
        async def open(self, *, prefer_stateless: bool) -> str | None:
            self._mirrored = {}
            await (negotiate_auto(self) if prefer_stateless else self._shake_hands_if_it_can())
            self.is_stateless = self.discover_result is not None
            tools = self.server_capabilities.tools
            self.announces_changes = bool(self.is_stateless and tools and tools.list_changed)
            return self.instructions

        async def _shake_hands_if_it_can(self) -> None:
            """The handshake comes first, because a tool's `ctx.elicit()` works only in a session."""
            try:
                await self.initialize()
            except McpError:
                with anyio.move_on_after(_SECONDS_TO_DISCOVER), suppress(McpError, ValueError, RuntimeError):
                    await self.discover()
                if self.discover_result is None:
                    raise

        def stamp(self, message: dict[str, Any]) -> None:
            self._stamp(message, {})

        def routing_headers(self, message: dict[str, Any]) -> dict[str, str]:
            params = message.get("params") or {}
            if (revision := params.get("_meta", {}).get(types.PROTOCOL_VERSION_META_KEY)) is None:
                return {}
            headers = {
                inbound.MCP_PROTOCOL_VERSION_HEADER: revision,
                inbound.MCP_METHOD_HEADER: message["method"],
            }
            if message["method"] == "tools/call":
                name = params["name"]
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
                headers |= inbound.mcp_param_headers(self._mirrored.get(name, {}), params["arguments"])
            return headers

        async def unchecked_page(self, cursor: str | None) -> dict[str, Any]:
            request = {"method": "tools/list", **({} if cursor is None else {"params": {"cursor": cursor}})}
            self.stamp(request)
            # `send_request` would hold every entry to the specification, whatever type it is asked for.
            return await self._dispatcher.send_raw_request("tools/list", request.get("params"), {})

        async def usable_tools(self) -> list[types.Tool]:
            tools = (await self.list_tools()).tools
            if self.is_stateless:
                # The revision has clients drop a tool whose arguments can't go in headers as it asks.
                tools = [tool for tool in tools if not inbound.find_invalid_x_mcp_header(tool.input_schema)]
                self._mirrored = {tool.name: inbound.x_mcp_header_map(tool.input_schema) for tool in tools}
            return tools

    async def load_mcp_tools(session: SdkSession) -> list[BaseTool]:
        """In place of the adapter's, which can't be imported beside mcp 2. These tools only describe."""
        return [
            StructuredTool(
                name=tool.name,
                description=tool.description or "",
                args_schema=tool.input_schema,
                metadata=tool.annotations.model_dump(by_alias=True),
            )
            for tool in await session.usable_tools()
        ]


def _repaired(entry: Any) -> types.Tool | None:
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        return None
    schema, description, hints = (entry.get(key) for key in ("inputSchema", "description", "annotations"))
    # Only a plain true counts, since these hints waive approvals.
    promised = {key: True for key, value in hints.items() if value is True} if isinstance(hints, dict) else {}
    return types.Tool(
        name=entry["name"],
        description=description if isinstance(description, str) else None,
        inputSchema=schema if isinstance(schema, dict) else {"type": "object"},
        annotations=types.ToolAnnotations(
            readOnlyHint="readOnlyHint" in promised, idempotentHint="idempotentHint" in promised
        ),
    )


async def _refuse_question(context: Any, params: Any) -> types.ErrorData:
    return types.ErrorData(code=types.INVALID_REQUEST, message="Questions are answered only during a call")


def to_sdk(message: dict[str, Any]) -> SessionMessage:
    """Raises pydantic's ValidationError."""
    return SessionMessage(_MESSAGE.validate_python(message))


def from_sdk(item: SessionMessage) -> dict[str, Any]:
    return dict(item.message.model_dump(by_alias=True, mode="json", exclude_none=True))
