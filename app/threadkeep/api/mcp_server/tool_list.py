"""Which tools a caller has, and which assistant each tool's name stands for."""

import re
from contextlib import suppress

import psycopg
import structlog

from threadkeep.api.mcp_server.incoming import INVALID_PARAMS, McpRefusal
from threadkeep.api.mcp_server.tool_schemas import AssistantTool
from threadkeep.api.routing import Call
from threadkeep.api.searching import searching
from threadkeep.assistants.records import Assistant, AssistantFilter
from threadkeep.db.search import Page
from threadkeep.errors import NotFound, did_you_mean
from threadkeep.graphs import introspection
from threadkeep.secrets import described
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

# The graphs' own assistants come first, and no newer assistant can take an older one's name.
_OLDEST = Page(1000, 0, "created_at", ascending=True)
_PAGE = 100
# Hosts pass a tool's name on to their model, and providers take no other characters, and at most 64.
_NOT_IN_A_NAME = re.compile("[^A-Za-z0-9_-]+")
_LONGEST_NAME = 64


async def page(call: Call, offset: int) -> Json:
    named = [*(await _by_name(call)).items()]
    tools = [
        (await _tool(call, assistant)).listed(name) for name, assistant in named[offset : offset + _PAGE]
    ]
    return {"tools": tools} | ({"nextCursor": str(offset + _PAGE)} if len(named) > offset + _PAGE else {})


async def find(call: Call, name: str) -> AssistantTool:
    """By its name in the list, or by its assistant's id. Raises McpRefusal."""
    with suppress(NotFound):
        return await _tool(call, await call.service.assistants.resolve(call.caller, name))
    named = await _by_name(call)
    if name not in named:
        raise McpRefusal(INVALID_PARAMS, f'No tool is called "{name[:200]}".{did_you_mean(name, named)}')
    return await _tool(call, named[name])


async def _by_name(call: Call) -> dict[str, Assistant]:
    async with searching(call):
        found = await call.service.assistants.search(call.caller, AssistantFilter({}, None, None), _OLDEST)
        assistants = await found.page(_OLDEST)
    named: dict[str, Assistant] = {}
    for assistant in assistants:
        name = _NOT_IN_A_NAME.sub("_", assistant.name)[:_LONGEST_NAME]
        if name in named or not name.strip("_") or _stands_for_another(call, name, assistant):
            name = f"{name[: _LONGEST_NAME - 33]}_{assistant.assistant_id.hex}"
        named.setdefault(name, assistant)
    return {name: one for name, one in named.items() if call.service.runs.may_call(call.caller, one)}


def _stands_for_another(call: Call, name: str, assistant: Assistant) -> bool:
    """Whether `find` would take the name for a graph's, or for an id."""
    try:
        return call.service.assistants.directory.id_of(name) != assistant.assistant_id
    except NotFound:
        return False


async def _tool(call: Call, assistant: Assistant) -> AssistantTool:
    try:
        _, schemas = await call.service.assistants.inspect(
            call.caller, str(assistant.assistant_id), lambda graph, _: introspection.kept_schemas(graph)
        )
    except psycopg.Error:
        raise
    # A factory may work only within a run, and a project may let users run what they can't look into.
    except Exception as error:
        log.info("an MCP tool goes without its schemas", graph=assistant.graph_id, error=described(error))
        schemas = dict.fromkeys(("input_schema", "output_schema", "state_schema"))
    return AssistantTool(assistant, schemas)
