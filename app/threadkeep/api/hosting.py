"""The project's own web app beside the API, and the prefix that both lie below."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import URLPath
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Match, Mount, NoMatchFound
from starlette.types import ASGIApp, Receive, Scope, Send

from threadkeep.api.problems import problem, refusal
from threadkeep.auth.authentication import Authenticator
from threadkeep.errors import RequestError

# Probes and scrapers are set up once for all projects, so these stay ours, and answer without the prefix too.
_OPERATIONAL = ("/ok", "/ready", "/metrics")
_DOCS = ("/docs", "/openapi.json")


@dataclass(frozen=True)
class ProjectApp:
    app: Starlette
    state: Mapping[str, Any]
    """What its lifespan yielded."""
    needs_auth: bool


class _ApiRoute(BaseRoute):
    """Every route of the API, as one route of the project's app."""

    def __init__(self, api: Starlette) -> None:
        self._api = api

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        found = [route.matches({**scope})[0] for route in self._api.routes]
        return max(found, key=lambda match: match.value), {}

    def url_path_for(self, name: str, /, **path_params: Any) -> URLPath:
        raise NoMatchFound(name, path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._api(scope, receive, send)


def beside(own: ProjectApp, api: Starlette, authenticator: Authenticator) -> ASGIApp:
    """The project's middleware wraps the API too, and its routes win."""
    routes = own.app.router.routes
    # Static files at the root would swallow the whole API.
    catch_alls = [place for place, route in enumerate(routes) if isinstance(route, Mount) and not route.path]
    routes.insert(min(catch_alls, default=len(routes)), _ApiRoute(api))

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"] = dict(own.state)
        app: ASGIApp = own.app
        if scope["path"].removeprefix(scope.get("root_path", "")) in (*_OPERATIONAL, *_DOCS):
            app = api
        elif own.needs_auth and not _leads_to_api(routes, scope):
            try:
                scope["user"] = (await authenticator.caller(HTTPConnection(scope))).user
            except RequestError as error:
                app = refusal(error)
        await app(scope, receive, send)

    return serve


def _leads_to_api(routes: list[BaseRoute], scope: Scope) -> bool:
    chosen = next((route for route in routes if route.matches({**scope})[0] is Match.FULL), None)
    return isinstance(chosen, _ApiRoute)


def below(prefix: str, app: ASGIApp) -> ASGIApp:
    """`Location` headers stay without the prefix: both SDKs append them to a base URL that has it."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if f"{scope['path']}/".startswith(f"{prefix}/"):
            scope["root_path"] = prefix
            await app(scope, receive, send)
        elif scope["path"] in _OPERATIONAL:
            await app(scope, receive, send)
        else:
            await problem(404, f"This server's routes lie below {prefix} (http.mount_prefix).")(
                scope, receive, send
            )

    return serve
