"""The MCP server, and the only process that has the database open: `python -m moviegraph.server FILE`."""

import argparse
import asyncio
import json
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from mcp.types import ToolAnnotations
from pydantic import Field

from .cypher import check_read, check_write
from .embedded import Graph, build, sole_use
from .records import MoviesError
from .sample import synthetic_sample

if TYPE_CHECKING or version("mcp").startswith("1."):
    from mcp.server.fastmcp import FastMCP
    from mcp.server.fastmcp.exceptions import ToolError
else:
    from mcp.server.mcpserver import MCPServer as FastMCP
    from mcp.server.mcpserver.exceptions import ToolError

Query = Annotated[str, Field(description="One Cypher statement, without comments")]
Params = Annotated[dict[str, Any] | None, Field(description="The values of the query's $parameters")]


def make_server(graph: Graph) -> FastMCP:
    """Queries run in threads, so that the server answers pings and other calls meanwhile."""
    server = FastMCP("movies", log_level="WARNING")
    read_only = ToolAnnotations(readOnlyHint=True)

    @server.tool(annotations=read_only, structured_output=False)
    async def get_schema() -> str:
        """Describe the graph's nodes, relationships and properties."""
        return await asyncio.to_thread(graph.schema)

    @server.tool(annotations=read_only, structured_output=False)
    async def read_cypher(query: Query, params: Params = None) -> str:
        """Run a Cypher query that only reads, and return its rows."""
        if reason := check_read({"query": query}):
            raise ToolError(reason)
        return _json(await asyncio.to_thread(graph.read, query, params))

    @server.tool(annotations=ToolAnnotations(destructiveHint=True), structured_output=False)
    async def write_cypher(query: Query, params: Params = None) -> str:
        """Change the graph with CREATE, MERGE, SET or DELETE. End with RETURN to see what changed."""
        if reason := check_write({"query": query}):
            raise ToolError(reason)
        rows = await asyncio.to_thread(graph.write, query, params)
        return _json(rows) if rows else "The statement ran and gave no rows. It may have matched nothing."

    return server


def _json(rows: object) -> str:
    return json.dumps(rows, ensure_ascii=False, default=str)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m moviegraph.server")
    parser.add_argument("file", type=Path, help="the database; a missing one gets the synthetic sample")
    parser.add_argument("--buffer-mib", type=int, default=512, help="the buffer pool (default: 512)")
    parser.add_argument("--timeout", type=float, default=10, help="seconds for one query (default: 10)")
    args = parser.parse_args()
    try:
        with sole_use(args.file):
            if not args.file.exists():
                build(args.file, synthetic_sample())
            with closing(Graph(args.file, buffer_mib=args.buffer_mib, timeout=args.timeout)) as graph:
                make_server(graph).run()
    except MoviesError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
