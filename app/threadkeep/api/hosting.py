"""The project's own web app beside the API, and the prefix that both lie below."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeGuard

from starlette.applications import Starlette
from starlette.authentication import AuthCredentials
from starlette.datastructures import URLPath
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Match, Mount, NoMatchFound
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threadkeep.api.intake import BoundedRequest
from threadkeep.api.problems import Problem, refusal
from threadkeep.api.routing import Api
from threadkeep.auth.acting import PROJECT, Acting, acting
from threadkeep.auth.authentication import KNOWN_CALLER
from threadkeep.auth.caller import Caller
from threadkeep.errors import RequestError, TooManyRequests, Unavailable

# Probes and scrapers are set up once for all projects, so these stay ours, and answer without the prefix too.
_OPERATIONAL = ("/ok", "/ready", "/metrics")
_DOCS = ("/docs", "/openapi.json")
# Projects serve these protocols too, with apps that they mount at the root or reach by a redirect.
_PROTOCOLS = ("/mcp/", "/a2a/", "/ag-ui/")


@dataclass(frozen=True)
class ProjectApp:
    app: Starlette
    state: dict[str, Any] = field(default_factory=dict)
    """What its lifespan yielded."""


@dataclass(frozen=True)
class ApiApp:
    app: Starlette
    routes: Sequence[BaseRoute]
    """One by one. Those of `app` stand for whole routers, and don't tell a path's parameters."""


class _ApiRoute(BaseRoute):
    """Every route of the API, as one route of the project's app."""

    def __init__(self, api_for: Callable[[Scope], ApiApp], own_routes: Sequence[BaseRoute]) -> None:
        self._api_for, self._own_routes = api_for, own_routes

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        best = Match.NONE
        if f"{_path_of(scope)}/".startswith(_PROTOCOLS) and _has_a_route_for(self._own_routes, scope):
            return best, {}
        for route in self._api_for(scope).routes:
            match, child = route.matches({**scope})
            if match is Match.FULL:
                return match, {"path_params": child["path_params"]}
            best = match if match is Match.PARTIAL else best
        return best, {}

    def url_path_for(self, name: str, /, **path_params: Any) -> URLPath:
        raise NoMatchFound(name, path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._api_for(scope).app(scope, receive, send)


def _path_of(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def _is_at_the_root(route: BaseRoute) -> TypeGuard[Mount]:
    return isinstance(route, Mount) and not route.path


def _has_a_route_for(routes: Sequence[BaseRoute], scope: Scope) -> bool:
    """With or without a last slash. A route that takes any path, as for a site's pages, doesn't count."""
    bare = scope["path"].rstrip("/")

    def takes(route: BaseRoute, path: str) -> bool:
        return route.matches({**scope, "path": path})[0] is Match.FULL

    def is_for_it(route: BaseRoute) -> bool:
        if _is_at_the_root(route):
            return _has_a_route_for(route.routes, scope)
        if isinstance(route, _ApiRoute) or getattr(route, "path", "").startswith("/{"):
            return False
        return takes(route, bare) or takes(route, f"{bare}/")

    return any(map(is_for_it, routes))


def beside(own: ProjectApp, api_for: Callable[[Scope], ApiApp], api: Api) -> ASGIApp:
    """The project's middleware wraps the API too, and its routes win."""
    routes, http = own.app.router.routes, api.project.http
    # Static files at the root would swallow the whole API.
    catch_alls = [place for place, route in enumerate(routes) if _is_at_the_root(route)]
    routes.insert(min(catch_alls, default=len(routes)), _ApiRoute(api_for, routes))
    ours = {*_OPERATIONAL, *_DOCS} - ({"/metrics"} if http.disable_meta else set())

    signing_in = partial(_SigningIn, api=api, routes=routes)
    own_first = http.enable_custom_route_auth and http.middleware_order != "middleware_first"
    whole: ASGIApp = own.app
    if own_first or http.middleware_order == "auth_first":
        whole = signing_in(whole, for_own=own_first, for_api=http.middleware_order == "auth_first")
    elif http.enable_custom_route_auth:
        own.app.user_middleware.append(Middleware(signing_in, for_own=True, for_api=False))

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"] = dict(own.state)
        acting.set(Acting(scope.get(KNOWN_CALLER) or _Visitor(api, scope)))
        is_ours = _path_of(scope) in ours
        await (api_for(scope).app if is_ours else whole)(scope, receive, send)

    return serve


@dataclass(frozen=True)
class _SigningIn:
    """Middleware that checks credentials before a route is reached, and sets `request.user`."""

    app: ASGIApp
    api: Api
    routes: Sequence[BaseRoute]
    for_own: bool
    for_api: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = ((route, *route.matches({**scope})) for route in self.routes)
        route, _, child = next((one for one in found if one[1] is Match.FULL), (None, None, {}))
        if not (self.for_api if isinstance(route, _ApiRoute) else self.for_own):
            return await self.app(scope, receive, send)
        body = _Replayed(receive)
        seen = {**scope, "path_params": child.get("path_params", {})}
        try:
            caller = await _caller_of(self.api, seen, body.peek)
        except RequestError as error:
            return await refusal(error)(scope, receive, send)
        scope["user"], scope["auth"] = caller.user, AuthCredentials(sorted(caller.roles))
        # A WebSocket's credentials are checked again for each command.
        if scope["type"] == "http":
            scope[KNOWN_CALLER] = caller
        await self.app(scope, body.receive, send)


class _Replayed:
    """A request's body, which `authenticate` may read, and then the route again."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._peeked: list[Message] = []

    async def peek(self) -> Message:
        self._peeked.append(message := await self._receive())
        return message

    async def receive(self) -> Message:
        return self._peeked.pop(0) if self._peeked else await self._receive()


@dataclass
class _Visitor:
    """Whom `get_client()` acts for on a route that is open to anyone."""

    api: Api
    scope: Scope
    _found: Caller | None = None

    async def __call__(self) -> Caller:
        if self._found is None:
            try:
                self._found = await _caller_of(self.api, self.scope, _no_body)
            except (TooManyRequests, Unavailable):
                raise
            # The project's function may raise anything for a request that was never meant for it.
            except Exception:
                self._found = PROJECT
        return self._found


async def _no_body() -> Message:
    return {"type": "http.request"}


async def _caller_of(api: Api, scope: Scope, receive: Receive) -> Caller:
    with ExitStack() as held:
        is_http = scope["type"] == "http"
        request = BoundedRequest(scope, receive, api.intake, held) if is_http else HTTPConnection(scope)
        return await api.authenticator.caller(request)


def below(prefix: str, app: ASGIApp) -> ASGIApp:
    """`Location` headers stay without the prefix: both SDKs append them to a base URL that has it."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if f"{scope['path']}/".startswith(f"{prefix}/"):
            scope["root_path"] = prefix
            await app(scope, receive, send)
        elif scope["path"] in _OPERATIONAL:
            await app(scope, receive, send)
        else:
            await Problem(404, f"This server's routes lie below {prefix} (http.mount_prefix).").reply()(
                scope, receive, send
            )

    return serve
