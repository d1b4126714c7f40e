"""The one place that decides who is calling and what they are granted."""

import math
import time
from collections import defaultdict
from typing import Any

from langgraph_sdk import Auth
from starlette.requests import HTTPConnection

from threadkeep.auth.caller import Caller, Grant
from threadkeep.auth.credentials import ApiKeys, Jwts
from threadkeep.auth.handlers import Handlers
from threadkeep.errors import TooManyRequests, Unauthenticated
from threadkeep.pacing import TokenBucket
from threadkeep.settings.access import AuthConfig

_ANYONE = Caller()
_EVERYTHING = Grant()


class Access:
    def __init__(self, config: AuthConfig | None, custom: Auth | None) -> None:
        self.enabled = config is not None
        self._keys = ApiKeys(config.api_keys if config else [])
        self._jwts = Jwts(config.jwt) if config and config.jwt else None
        self._handlers = Handlers(custom) if custom else None
        per_minute = config.limits.requests_per_minute if config else None
        self._rate = _RateLimit(per_minute) if per_minute else None

    def has_handlers_for(self, resource: str) -> bool:
        return self._handlers is not None and self._handlers.names(resource)

    async def caller(self, request: HTTPConnection) -> Caller:
        """Raises Unauthenticated or TooManyRequests."""
        if not self.enabled:
            return _ANYONE
        caller = await self._authenticate(request)
        if self._rate is not None:
            self._rate.take(str(caller.name))
        return caller

    async def _authenticate(self, request: HTTPConnection) -> Caller:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        # The Python SDK adds a LangSmith key from the environment as x-api-key, so try both.
        given = [token for token in (request.headers.get("x-api-key"), bearer) if token]
        for token in given:
            if caller := self._keys.caller(token):
                return caller
        custom = self._handlers if self._handlers and self._handlers.authenticates else None
        if self._jwts and given and given[-1].count(".") == 2:
            try:
                return await self._jwts.caller(given[-1])
            except Unauthenticated:
                if custom is None:
                    raise
        if custom is not None:
            return await custom.caller(request)
        if given:
            raise Unauthenticated("That key is not known here.")
        raise Unauthenticated("Send a key as `x-api-key`, or a key or token as `Authorization: Bearer`.")

    async def grant(self, caller: Caller, resource: str, action: str, value: dict[str, Any]) -> Grant:
        """The project's handler decides, if it has one for this, and may change `value`. Otherwise people
        reach what they own, and admins everything. Raises Forbidden.
        """
        if caller.user is None:
            return _EVERYTHING
        if self._handlers and (grant := await self._handlers.grant(caller.user, resource, action, value)):
            return grant
        return _EVERYTHING if caller.is_admin else Grant(owner=caller.name)


class _RateLimit:
    """A bucket for each user that holds a minute's requests."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._buckets = defaultdict[str, TokenBucket](lambda: TokenBucket(per_minute, per_minute / 60))
        self._swept_at = time.monotonic()

    def take(self, user: str) -> None:
        if time.monotonic() - self._swept_at > 60:
            self._swept_at = time.monotonic()
            for rested in [name for name, bucket in self._buckets.items() if bucket.is_full]:
                del self._buckets[rested]
        if wait := self._buckets[user].reserve():
            raise TooManyRequests(
                f"You have used your {self._per_minute} requests a minute.", retry_after=math.ceil(wait)
            )
