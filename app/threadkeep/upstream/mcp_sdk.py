"""The MCP SDK's client and LangChain's adapter, whose names change between their versions."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool, StructuredTool
from mcp import ClientSession, types
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter

__all__ = ["McpError", "SessionMessage", "load_mcp_tools"]

_IDENTITY = types.Implementation(name="threadkeep", version=version("threadkeep"))
_MESSAGE = TypeAdapter(types.JSONRPCMessage)
# As in the adapter.
_MOST_PAGES = 1000

if TYPE_CHECKING or version("mcp").startswith("1."):
    from langchain_mcp_adapters.tools import load_mcp_tools
    from mcp import McpError

    async def _unchecked_page(session: ClientSession, cursor: str | None) -> dict[str, Any]:
        paging = types.PaginatedRequestParams(cursor=cursor) if cursor else None
        request = types.ClientRequest(types.ListToolsRequest(params=paging))
        return (await session.send_request(request, types.Result)).model_extra or {}

else:
    from mcp import MCPError as McpError

    async def _unchecked_page(session: ClientSession, cursor: str | None) -> dict[str, Any]:
        # `send_request` would hold every entry to the specification, whatever type it is asked for.
        paging = {"cursor": cursor} if cursor else None
        return await session._dispatcher.send_raw_request("tools/list", paging, {})

    async def load_mcp_tools(session: "SdkSession") -> list[BaseTool]:
        """In place of the adapter's, which can't be imported beside mcp 2. These tools only describe."""
        tools, cursor = [], None
        for _ in range(_MOST_PAGES):
            page = await session.list_tools(cursor)
            tools += [
                StructuredTool(
                    name=tool.name,
                    description=tool.description or "",
                    args_schema=tool.input_schema,
                    metadata=tool.annotations.model_dump(by_alias=True),
                )
                for tool in page.tools
            ]
            if not (cursor := page.next_cursor):
                return tools
        raise RuntimeError(f"Reached max of {_MOST_PAGES} iterations while listing tools.")


class SdkSession(ClientSession):
    def __init__(self, incoming: Any, outgoing: Any) -> None:
        # Having a callback is also what announces that we take questions.
        super().__init__(incoming, outgoing, elicitation_callback=_refuse_question, client_info=_IDENTITY)

    async def list_tools(self, cursor: str | None = None, *, params: Any = None) -> types.ListToolsResult:
        """As the SDK's, but one sloppy entry doesn't cost the whole list."""
        page = await _unchecked_page(self, params.cursor if params else cursor)
        entries = page.get("tools")
        tools = [_repaired(entry) for entry in entries] if isinstance(entries, list) else []
        return types.ListToolsResult(
            tools=[tool for tool in tools if tool], nextCursor=page.get("nextCursor")
        )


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
