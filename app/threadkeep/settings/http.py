"""The `http` section of the project file."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from threadkeep.settings.base import Section

_ONLY_BY_NAME = ("authorization", "x-api-key", "x-service-key", "x-tenant-id")


def _regular_expression(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


class CorsConfig(Section):
    """The arguments of Starlette's CORSMiddleware."""

    allow_origins: list[str] = Field([])
    allow_origin_regex: Annotated[str, AfterValidator(_regular_expression)] | None = None
    allow_methods: list[str] = Field(["*"])
    allow_headers: list[str] = Field(["*"])
    allow_credentials: bool = False
    expose_headers: list[str] = Field([])
    max_age: int = Field(600, ge=0)


def _as_prefix(value: str) -> str:
    return f"/{value.strip('/')}".rstrip("/")


class HeaderRule(Section):
    """Names of request headers, in either case. `*` stands for any text."""

    includes: list[str] | None = None
    """No `*` stands for `authorization`, `x-api-key`, `x-service-key` or `x-tenant-id`."""
    excludes: list[str] | None = None
    """These win."""
    include: list[str] | None = None
    """The older spelling of `includes`."""
    exclude: list[str] | None = None
    """The older spelling of `excludes`."""

    def chosen(self, headers: Mapping[str, str]) -> dict[str, str]:
        """`headers` has its names in lower case."""
        wanted = [one.lower() for one in (*(self.includes or ()), *(self.include or ()))]
        unwanted = [one.lower() for one in (*(self.excludes or ()), *(self.exclude or ()))]
        return {
            name: headers[name]
            for name in headers
            if name in wanted or (name not in _ONLY_BY_NAME and any(fnmatchcase(name, one) for one in wanted))
            if not any(fnmatchcase(name, one) for one in unwanted)
        }


class HttpConfig(Section):
    app: str | None = None
    """A Starlette or FastAPI app to serve beside the API, as `./file.py:name`."""
    enable_custom_route_auth: bool = False
    """Whether the routes of `app` need the same credentials as the API."""
    cors: CorsConfig | None = None
    mount_prefix: Annotated[str, AfterValidator(_as_prefix)] = ""
    """A path that every route lies below, such as `/agents`."""
    middleware_order: Literal["auth_first", "middleware_first"] | None = None
    """Whether credentials are checked before the middleware of `app`. Unset, only for its own routes."""
    configurable_headers: HeaderRule | None = None
    """Request headers that graphs find in `config["configurable"]`."""
    logging_headers: HeaderRule | None = None
    """Request headers that are added to the request's log lines."""
    disable_assistants: bool = False
    disable_threads: bool = False
    disable_runs: bool = False
    """Crons too."""
    disable_store: bool = False
    disable_meta: bool = False
    """`/docs`, `/openapi.json`, `/info`, `/metrics` and `/tool-stats`."""
    disable_webhooks: bool = False
    """A run's own `webhook` is then ignored."""
    disable_mcp: bool = False
    disable_ag_ui: bool = False
    disable_a2a: bool = False
    disable_ui: bool = False
    """The routes for generative UI, which Threadkeep doesn't have. Not the console."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            name: value for name, value in given.items() if value is not None or name not in cls.model_fields
        }

    def api_url(self, address: object) -> str:
        """Where the routes lie, given the server's address with or without `mount_prefix`."""
        url = str(address).rstrip("/")
        return url if urlsplit(url).path.endswith(self.mount_prefix) else url + self.mount_prefix
