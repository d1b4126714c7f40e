"""The project file's schema: a superset of langgraph.json."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PrivateAttr

from threadkeep.errors import ConfigError
from threadkeep.settings.access import ApprovalConfig, AuthConfig, WebhookConfig
from threadkeep.settings.agents import AgentConfig
from threadkeep.settings.base import Section
from threadkeep.settings.document import Location, Source
from threadkeep.settings.http import HttpConfig
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.settings.policies import Policy
from threadkeep.settings.prices import Price

Minutes = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class GraphConfig(Section):
    # An editor sees one file, and `path` may be in the one that it extends.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.pop("required"))

    path: str
    """A compiled graph, a builder or a factory, as `./file.py:name` or `package.module:name`."""
    description: str | None = None
    version: str | None = Field(None, min_length=1)
    """Unset, it is a hash of the file that `path` names."""
    steerable: bool = True
    """Whether callers other than admins may use `update` and `goto`, edit the state, and replay."""
    direct: bool = True
    """False lets only admins call it by its own name. Others reach it through `versions`."""
    on_crash: Literal["continue", "fail"] = "continue"
    """What becomes of a run whose worker dies. To continue, the interrupted step runs again."""
    # Commenting out the last policy mustn't take the ledger away.
    policies: Annotated[
        dict[str, Policy] | None, BeforeValidator(lambda given: {} if given is None else given)
    ] = None
    """Keyed by a tool's name, or a glob. With this key, even empty, all of the graph's tools are guarded."""
    runtime_tools: bool = False
    """Says that the graph gets tools as it runs, so a policy that matches no known tool is only a warning."""


def _from_path(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


GraphEntry = Annotated[GraphConfig, BeforeValidator(_from_path, json_schema_input_type=str | GraphConfig)]


class StoreIndex(Section):
    embed: str
    """`provider:model`, or an embedding function or object as `./file.py:name`."""
    dims: int = Field(ge=1)
    fields: list[str] | None = None
    """The parts of an item to embed. Unset, all of it."""


class StoreTtl(Section):
    default_ttl: Minutes | None = None
    """In minutes."""
    refresh_on_read: bool = True
    sweep_interval_minutes: Minutes | None = None


class StoreConfig(Section):
    index: StoreIndex | None = None
    ttl: StoreTtl | None = None


class ThreadTtl(Section):
    strategy: Literal["delete", "keep_latest"] = "delete"
    default_ttl: Minutes | None = None
    """In minutes."""
    sweep_interval_minutes: Minutes | None = None
    sweep_limit: int = Field(1000, ge=1)
    """Threads that a sweep looks up at a time."""


class SerdeConfig(Section):
    """Each entry is a module and a class name. `true` allows every class."""

    allowed_msgpack_modules: list[list[str]] | bool | None = None
    allowed_json_modules: list[list[str]] | bool | None = None


class CheckpointerConfig(Section):
    ttl: ThreadTtl | None = None
    serde: SerdeConfig = SerdeConfig()


class Project(Section):
    """A Threadkeep project file."""

    extends: str | None = None
    """Another project file, such as ./langgraph.json. Mappings merge by key, and this file wins."""
    graphs: dict[str, GraphEntry] = Field({})
    """Graphs written in Python, by name."""
    agents: dict[str, AgentConfig] = Field({})
    """Agents declared here, by name."""
    versions: dict[str, dict[str, Annotated[float, Field(ge=0, le=100)]]] = Field({})
    """Names that stand for several graphs or agents, each with its percentage of new threads."""
    mcp_servers: dict[str, McpServerConfig] = Field({}, alias="mcpServers")
    """MCP servers whose tools the agents may use, by name."""
    prices: dict[str, Price] = Field({})
    """By a model's name, for every graph and agent. Known models need none."""
    auth: AuthConfig | None = None
    """Who may call the API. Unset, anyone who can reach it."""
    approvals: ApprovalConfig = ApprovalConfig()
    webhooks: WebhookConfig | None = None
    dependencies: list[str] = Field([])
    """Folders to import from, beside the project's own. Package names are ignored."""
    env: str | dict[str, str] | list[str] | None = None
    """A .env file, variables, or the names of those that should be set. It overrides none that is."""
    store: StoreConfig = StoreConfig()
    checkpointer: CheckpointerConfig = CheckpointerConfig()
    http: HttpConfig = HttpConfig()

    _source: Source = PrivateAttr(default_factory=lambda: Source(Path("threadkeep.yaml").absolute()))
    _warnings: list[str] = PrivateAttr(default_factory=list)
    _prompt_files: list[Path] = PrivateAttr(default_factory=list)

    def read_from(self, source: Source, warnings: list[str], prompt_files: list[Path]) -> Self:
        self._source, self._warnings, self._prompt_files = source, warnings, prompt_files
        return self

    @property
    def path(self) -> Path:
        return self._source.path

    @property
    def root(self) -> Path:
        return self._source.path.parent

    @property
    def files(self) -> list[Path]:
        """The project file, then those that it extends."""
        return [self.path, *self._source.bases]

    def folder_of(self, location: Location) -> Path:
        """Where a path that is written at `location` starts."""
        return self._source.file(location).parent

    @property
    def warnings(self) -> list[str]:
        return self._warnings

    @property
    def prompt_files(self) -> list[Path]:
        return self._prompt_files

    @property
    def hosted_names(self) -> list[str]:
        """Every name that a run can ask for: of a graph, an agent, or a set of versions."""
        return [*self.graphs, *self.agents, *self.versions]

    def policies_with_a_role(self) -> list[Location]:
        """The place of each one's `role`."""
        owners = {("agents", name): agent.policies for name, agent in self.agents.items()}
        owners |= {("graphs", name): graph.policies or {} for name, graph in self.graphs.items()}
        return [
            (*owner, "policies", tool, "role")
            for owner, policies in owners.items()
            for tool, policy in policies.items()
            if policy.role
        ]

    def error(self, location: Location, message: str) -> ConfigError:
        """`location` is the keys and indexes down to a value, spelled as in the file."""
        return ConfigError(self._source.at(location, message))
