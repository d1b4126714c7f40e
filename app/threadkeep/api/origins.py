"""CORS, and the checks of Host and Origin that keep a web page from driving a server with no auth."""

import ipaddress
import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from threadkeep.api.problems import Problem
from threadkeep.settings.env import Settings
from threadkeep.settings.http import CorsConfig

_LOOPBACK_ORIGIN = r"https?://(localhost|[a-z0-9.-]+\.localhost|127\.\d+\.\d+\.\d+|\[::1\])(:\d+)?"
_EXPOSED = ["content-location", "location", "retry-after", "x-pagination-next", "x-request-id"]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class OriginCheck(CORSMiddleware):
    """CORS for loopback origins or those configured; without auth, also checks of `Host` and `Origin`."""

    def __init__(self, app: ASGIApp, settings: Settings, cors: CorsConfig | None, has_auth: bool) -> None:
        options = (cors or CorsConfig(allow_origin_regex=_LOOPBACK_ORIGIN)).model_dump()
        super().__init__(app, **{**options, "expose_headers": [*options["expose_headers"], *_EXPOSED]})
        self._has_auth = has_auth
        self._hosts = set(re.split(r"[,\s]+", settings.allowed_hosts.lower())) - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] != "lifespan"
            and not self._has_auth
            and (why := self._objection(Headers(scope=scope)))
        ):
            await Problem(403, why).reply()(scope, receive, send)
        elif scope["type"] == "websocket" and not self._allows_origin(Headers(scope=scope)):
            # CORS doesn't cover a WebSocket, and browsers send cookies with one.
            why = "This server doesn't know that Origin. List it in http.cors.allow_origins."
            await Problem(403, why).reply()(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    def _objection(self, headers: Headers) -> str | None:
        if not self._allows_host(headers.get("host", "localhost")):
            return "This server has no auth and doesn't know that Host. List it in THREADKEEP_ALLOWED_HOSTS."
        if not self._allows_origin(headers):
            return "This server has no auth and doesn't know that Origin. List it in http.cors.allow_origins."
        return None

    def _allows_origin(self, headers: Headers) -> bool:
        origin = headers.get("origin")
        return (
            not origin or origin.partition("://")[2] == headers.get("host") or self.is_allowed_origin(origin)
        )

    def _allows_host(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            # DNS rebinding needs a name, so any address is safe.
            return bool(self._hosts & {name, "*"} or is_loopback(name) or ipaddress.ip_address(name))
        except ValueError:
            return False
