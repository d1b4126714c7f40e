"""The checks of `threadkeep check`. They load the project as `serve` does, and then look closer."""

import json
import re
from contextlib import AbstractContextManager, AsyncExitStack

import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import SecretStr

from threadkeep.agent.build import build_agent
from threadkeep.agent.models import load_model
from threadkeep.agent.openai_compatible import MOST_TOOLS_AT_OPENAI, CompatibleModel, is_openai
from threadkeep.agent.provider_traits import lacks_key, provider_of
from threadkeep.agent.selection import ToolSelection
from threadkeep.agent.toolbox import McpToolbox
from threadkeep.cli.inspection import inspect_graph, listing
from threadkeep.cli.price_check import live_models, price_faults
from threadkeep.cli.report import Report
from threadkeep.cluster.folder import locate
from threadkeep.cluster.private import require_usable
from threadkeep.db.hub import Hub
from threadkeep.db.migrate import migrate
from threadkeep.db.url import reachable
from threadkeep.errors import ConfigError
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.graphs.importing import describe_failure
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.process.database import database_urls, database_warnings
from threadkeep.process.listener import require_auth_or_loopback
from threadkeep.process.loading import Loader
from threadkeep.settings.agents import ModelConfig
from threadkeep.settings.document import shown
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.store.vectors import require_pgvector
from threadkeep.tasks import Tasks
from threadkeep.tools.coverage import check_graph_policies
from threadkeep.tools.declared import declared_guard
from threadkeep.webhooks import destinations

_SECONDS_TO_ANSWER = 5
_STAND_IN = ModelConfig(name="stand-in", api_key=SecretStr("unused"))


class _Checker(Loader):
    def __init__(self, project: Project, report: Report) -> None:
        super().__init__(project)
        self._report = report
        self.models: list[tuple[ModelConfig, BaseChatModel]] = []
        self.not_of_graphs = live_models(project)

    def step(self) -> AbstractContextManager[object]:
        return self._report.noting_faults()

    def build_agent(self, name: str, supervisor: Supervisor) -> HostedGraph:
        return build_agent(name, self.project, supervisor, self._model_or_stand_in)

    def _model_or_stand_in(
        self, config: ModelConfig, project: Project, location: tuple[str, ...]
    ) -> BaseChatModel:
        try:
            self.models.append((config, load_model(config, project, location)))
        except ConfigError as error:
            # Providers have no common exception for it.
            is_about_key = (
                config.name and not config.api_key and re.search(r"(?i)(\b|_)key\b|credentials", str(error))
            )
            (self._report.warn if is_about_key else self._report.fault)(str(error))
            model = load_model(_STAND_IN, project, location)
        else:
            model = self.models[-1][1]
        self.not_of_graphs.append(model)
        return model


async def check_all(project: Project, settings: Settings, *, notify: bool = False) -> bool:
    """Prints what it finds. Returns whether the server could start."""
    report = Report()
    report.ok(f"project file {shown(project.path)}")
    for warning in [*project.warnings, *settings.warnings(), *destinations.link_warnings(settings, project)]:
        report.warn(warning)
    async with AsyncExitStack() as stack:
        checker = _Checker(project, report)
        loaded = await checker.load(stack)
        await checker.start(loaded, stack)
        _check_servers(project, loaded.supervisor, report)
        for name, hosted in loaded.graphs.items():
            if name in project.agents:
                _check_agent(name, project, loaded.supervisor, report)
            elif name in project.graphs:
                await _check_graph(hosted, project, loaded.supervisor, report)
        _check_record(project, report)
        for fault in price_faults(project, checker.not_of_graphs):
            report.fault(fault)
        for config, model in checker.models:
            if config.name and isinstance(model, CompatibleModel) and model.openai_api_base:
                await _ask_for_models(model, report)
            elif config.name and lacks_key(model):
                report.warn(
                    f'model "{config.name}" has no key. Set api_key, or {provider_of(model).credentials}'
                )
            else:
                report.ok(f'model "{config.name or config.object}" is set up (not called)')
        if loaded.auth and project.auth:
            report.ok(f"auth {project.auth.path}")
        try:
            await stack.aclose()
        # The project's lifespan may raise anything, and a server would have run all the same.
        except Exception as error:
            report.warn(f"the project failed as it shut down: {describe_failure(error, project)}")
    with report.noting_faults():
        require_auth_or_loopback(settings, project)
    with report.noting_faults():
        await _check_database(project, settings, report)
    await _check_notices(project, report, send=notify)
    report.sum_up()
    return not report.faults


def _check_servers(project: Project, supervisor: Supervisor, report: Report) -> None:
    for status in supervisor.statuses():
        if status.state == "disabled":
            report.ok(f'MCP server "{status.name}" is disabled')
        elif status.state == "ready":
            report.ok("\n  ".join([f'MCP server "{status.name}", with these tools:', *status.tools]))
            for tool in supervisor.tools(status.name):
                _check_descriptions(tool, report)
        elif not status.required:
            cause = status.last_error or supervisor.unavailable(status.name)
            report.warn(str(project.error(("mcpServers", status.name), str(cause))))


async def _check_graph(hosted: HostedGraph, project: Project, supervisor: Supervisor, report: Report) -> None:
    name, policies = hosted.name, project.graphs[hosted.name].policies
    seen = await inspect_graph(hosted, project)
    lines = list(listing(seen.found, policies))
    if seen.failure:
        headline = str(project.error(("graphs", name), f'graph "{name}": {seen.failure}'))
        report.warn("\n  ".join([headline, *lines]))
    else:
        if hosted.is_factory and seen.found.tools:
            lines.insert(0, "with an empty config, its factory gives these tools:")
        report.ok("\n  ".join([f'graph "{name}", with the nodes {", ".join(seen.nodes)}', *lines]))
    try:
        for warning in check_graph_policies(name, project, seen.found, supervisor):
            report.warn(warning)
        declared_guard(project, ("graphs", name), policies or {}, seen.found.tools if policies else [])
    # Loading has found all that stops a start. This is about a tool that only the factory's call shows.
    except ConfigError as error:
        report.warn(str(error))


def _check_agent(name: str, project: Project, supervisor: Supervisor, report: Report) -> None:
    selection = ToolSelection(name, project, supervisor)
    tools = ", ".join([*selection.python, *selection.mcp_patterns])
    report.ok(f'agent "{name}", with {tools or "no tools"}')
    for tool in selection.python.values():
        _check_descriptions(tool, report)
    config = project.agents[name]
    count = len([*selection.python, *McpToolbox(name, selection.mcp_patterns, supervisor).known_tools()])
    if count > MOST_TOOLS_AT_OPENAI:
        models = [model for model in (config.model, config.fallback_model) if model and model.name]
        is_there = any(
            m.provider in (None, "openai", "azure_openai") and is_openai(m.base_url) for m in models
        )
        limit = "OpenAI refuses" if is_there else "some providers, such as OpenAI, refuse"
        problem = f'agent "{name}" has {count} tools, and {limit} a request with more than'
        advice = f"{problem} {MOST_TOOLS_AT_OPENAI}. List fewer, by name or by glob"
        report.warn(str(project.error(("agents", name, "tools"), advice)))


def _check_record(project: Project, report: Report) -> None:
    for place in project.policies_with_a_role() if project.approvals.keep is None else ():
        loss = "so deleting a thread erases who approved what. Add approvals: {keep: 365d}"
        message = f'the policy for "{place[-2]}" names a role, but approvals.keep is not set, {loss}'
        report.warn(str(project.error(place, message)))


async def _check_notices(project: Project, report: Report, *, send: bool) -> None:
    if send and not project.approvals.notify:
        report.fault("--notify has nowhere to send a trial notice: the project has no approvals.notify")
    for index, target in enumerate(project.approvals.notify):
        told = f'the approvals for the role "{target.role}"' if target.role else "all approvals"
        if not send:
            report.ok(f"approvals.notify[{index}] is told of {told} (not called; --notify sends a trial)")
        elif await destinations.send(target, "Threadkeep: a trial notice", [f"You will be told of {told}."]):
            report.ok(f"approvals.notify[{index}] took a trial notice")
        else:
            advice = "it didn't take a trial notice. THREADKEEP_LOG_LEVEL=debug shows what it answered"
            report.fault(str(project.error(("approvals", "notify", index, "url"), advice)))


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


async def _ask_for_models(model: CompatibleModel, report: Report) -> None:
    """Listing models costs no tokens."""
    client = model.root_async_client.with_options(timeout=_SECONDS_TO_ANSWER)
    subject = f'model "{model.model_name}" at {client.base_url.netloc.decode()}'
    try:
        listed = _names_in((await client.models.with_raw_response.list()).content)
    except openai.APIConnectionError:
        report.warn(f"{subject} doesn't answer. Start it, or correct base_url.")
        return
    except openai.APIStatusError as error:
        if error.status_code in (401, 403):
            report.warn(f"{subject} refuses the key ({error.status_code})")
            return
        listed = []  # Not every server lists its models.
    if listed and not {model.model_name, f"{model.model_name}:latest"} & set(listed):
        # Only a warning: some servers answer to any name.
        report.warn(f"{subject} is not among the models that the server lists: {', '.join(listed[:10])}")
    else:
        report.ok(f"{subject} answers")


def _names_in(body: bytes) -> list[str]:
    try:
        return [str(one["id"]) for one in json.loads(body)["data"]]
    except (ValueError, LookupError, TypeError):
        return []


async def _check_database(project: Project, settings: Settings, report: Report) -> None:
    pgvector = project.store.index is not None
    if settings.database_url is None:
        if direct := settings.direct_database_url:
            reachable(direct.get_secret_value(), "THREADKEEP_DIRECT_DATABASE_URL")
        require_usable(settings.data_dir, pgvector=pgvector)
        why = (
            "THREADKEEP_DATABASE_URL asks for it" if settings.own_database_url else "DATABASE_URL is not set"
        )
        report.ok(f"database: {why}, so serve runs a private one in {settings.data_dir}")
        # Only the cluster itself can tell whether its stored vectors fit.
        if not (pgvector and locate(settings.data_dir).data.exists()):
            return
    async with AsyncExitStack() as stack:
        urls = stack.enter_context(database_urls(settings, pgvector=pgvector))
        for warning in database_warnings(settings, urls):
            report.warn(warning)
        is_behind = migrate(urls.direct, trial=True)
        db, tasks = await stack.enter_async_context(urls.pool(1)), Tasks()
        stack.push_async_callback(tasks.cancel)
        hub = Hub(db, urls.direct)
        tasks.spawn(hub.listen_for_ever())
        await hub.require_working()
        async with db.connection() as conn:
            await require_pgvector(conn, project)
            subject = f"database: PostgreSQL {conn.info.server_version // 10_000} at {conn.info.host}"
    report.ok(
        f"{subject}; serve or migrate will bring its tables up to date"
        if is_behind
        else f"{subject}, with current tables"
    )
