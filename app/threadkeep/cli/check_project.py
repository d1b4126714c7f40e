"""Checks of a project's MCP servers, graphs and agents, built the way the server builds them."""

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.store.memory import InMemoryStore
from langgraph_sdk import Auth

from threadkeep.agent.build import build_agent
from threadkeep.agent.selection import ToolSelection
from threadkeep.cli.check_services import check_models
from threadkeep.cli.report import Report
from threadkeep.errors import ConfigError
from threadkeep.graphs.hosted import load_graph
from threadkeep.graphs.importing import describe_failure, import_object, prepare_imports
from threadkeep.graphs.versions import check_shares
from threadkeep.mcp.graph_tools import hosting
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.project import Project


async def check_project(project: Project, report: Report) -> None:
    prepare_imports(project)
    try:
        check_shares(project)
    except ConfigError as error:
        report.fault(str(error))
    # A required server that is down would end the check, and hide the faults after it.
    servers = {
        name: entry.model_copy(update={"required": False}) for name, entry in project.mcp_servers.items()
    }
    async with Supervisor(servers, project.root) as supervisor:
        _check_servers(project, supervisor, report)
        with hosting(supervisor):
            for name in project.graphs:
                await _check_graph(name, project, report)
            for name in project.agents:
                await _check_agent(name, project, supervisor, report)
            _check_auth(project, report)


def _check_servers(project: Project, supervisor: Supervisor, report: Report) -> None:
    for status in supervisor.statuses():
        if status.state == "disabled":
            report.ok(f'MCP server "{status.name}" is disabled')
        elif status.state == "ready":
            report.ok("\n  ".join([f'MCP server "{status.name}", with these tools:', *status.tools]))
            for tool in supervisor.tools(status.name):
                _check_descriptions(tool, report)
        else:
            cause = status.last_error or supervisor.unavailable(status.name)
            tell = report.fault if project.mcp_servers[status.name].required else report.warn
            tell(str(project.error(("mcpServers", status.name), str(cause))))


async def _check_graph(name: str, project: Project, report: Report) -> None:
    try:
        hosted = load_graph(name, project)
        async with hosted.open(
            {"configurable": {}}, store=InMemoryStore(), access="assistants.read"
        ) as graph:
            nodes = [node for node in graph.nodes if not node.startswith("__")]
    except ConfigError as error:
        report.fault(str(error))
    # Not a fault: a factory may need what only a run's config or user gives it.
    except Exception as error:
        cause = f"its factory failed with an empty config: {describe_failure(error, project)}"
        report.warn(str(project.error(("graphs", name), f'graph "{name}": {cause}')))
    else:
        report.ok(f'graph "{name}", with the nodes {", ".join(nodes)}')


async def _check_agent(name: str, project: Project, supervisor: Supervisor, report: Report) -> None:
    agent = await check_models(name, project, report)
    try:
        build_agent(name, project.model_copy(update={"agents": {name: agent}}), supervisor)
    except ConfigError as error:
        report.fault(str(error))
        return
    selection = ToolSelection(name, project, supervisor)
    tools = ", ".join([*selection.python, *selection.mcp_patterns])
    report.ok(f'agent "{name}", with {tools or "no tools"}')
    for tool in selection.python.values():
        _check_descriptions(tool, report)


def _check_auth(project: Project, report: Report) -> None:
    if project.auth is None or project.auth.path is None:
        return
    try:
        if not isinstance(import_object(project.auth.path, project, ("auth", "path")), Auth):
            raise project.error(("auth", "path"), f"{project.auth.path} is not a langgraph_sdk.Auth")
    except ConfigError as error:
        report.fault(str(error))
    else:
        report.ok(f"auth {project.auth.path}")


def _check_descriptions(tool: BaseTool, report: Report) -> None:
    """A model has only these to choose a tool and its arguments by."""
    metadata = tool.metadata or {}
    # The supervisor gives an MCP tool without a description this one.
    stand_in = tool.description.startswith("The tool ") and tool.description.endswith(
        f" of {metadata.get('mcp_server')}."
    )
    if stand_in or not tool.description.strip():
        report.warn(f"tool {tool.name} has no description")
    parameters = convert_to_openai_tool(tool)["function"].get("parameters", {}).get("properties", {})
    bare = [
        name
        for name, schema in parameters.items()
        if not (isinstance(schema, dict) and schema.get("description"))
    ]
    if bare:
        report.warn(f"tool {tool.name} has parameters with no description: {', '.join(bare)}")
