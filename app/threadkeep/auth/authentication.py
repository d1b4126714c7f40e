"""Finds out who sent a request, and holds each user to their rate limit."""

import asyncio
import hashlib
import hmac
import inspect
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import jwt
from langgraph_sdk import Auth
from pydantic import BaseModel
from starlette.requests import HTTPConnection, Request

from threadkeep.auth.acting import PROJECT, Acting, acting, acting_as
from threadkeep.auth.authorization import handler_refusals
from threadkeep.auth.caller import Caller
from threadkeep.auth.jwks import PublishedKeys
from threadkeep.auth.user import SCOPES, User
from threadkeep.errors import Invalid, TooManyRequests, Unauthenticated
from threadkeep.pacing import TokenBucket
from threadkeep.settings.access import ApiKey, AuthConfig, JwtConfig
from threadkeep.upstream.sdk_server import authenticator_of

KNOWN_CALLER = "threadkeep.caller"
"""In an ASGI scope, where no client can put it: the request needs no further check."""

_ANYONE = Caller()
_USER_FIELDS = ("identity", "display_name", "is_authenticated", "permissions")


class Authenticator:
    def __init__(self, config: AuthConfig | None, custom: Auth | None) -> None:
        self.enabled = config is not None
        self._keys = ApiKeys(config.api_keys if config else [])
        self._jwts = Jwts(config.jwt) if config and config.jwt else None
        function = authenticator_of(custom) if custom else None
        self._custom = _ProjectFunction(function) if function else None
        per_minute = config.limits.requests_per_minute if config else None
        self._rate = _RateLimit(per_minute) if per_minute else None

    async def caller(self, request: HTTPConnection, *, counted: bool = True) -> Caller:
        """The rest of this task acts for them. Raises Unauthenticated, or TooManyRequests if `counted`."""
        caller: Caller | None = request.scope.get(KNOWN_CALLER)
        if caller is None and self.enabled:
            caller = await self._authenticate(request)
            if caller.name == PROJECT.name:
                raise Unauthenticated(f'The name "{PROJECT.name}" is reserved.')
            if counted and self._rate is not None:
                self._rate.take(str(caller.name))
        acting.set(Acting(caller := caller or _ANYONE))
        return caller

    async def _authenticate(self, request: HTTPConnection) -> Caller:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        # The Python SDK adds a LangSmith key from the environment as x-api-key, so try both.
        given = [token for token in (request.headers.get("x-api-key"), bearer) if token]
        for token in given:
            if caller := self._keys.caller(token):
                return caller
        if self._jwts and given and given[-1].count(".") == 2:
            try:
                return await self._jwts.caller(given[-1])
            except Unauthenticated:
                if self._custom is None:
                    raise
        if self._custom is not None:
            return await self._custom.caller(request)
        if given:
            raise Unauthenticated("That key is not known here.")
        raise Unauthenticated("Send a key as `x-api-key`, or a key or token as `Authorization: Bearer`.")


class _ProjectFunction:
    """The project's `@auth.authenticate`."""

    def __init__(self, authenticate: Callable[..., Any]) -> None:
        self._authenticate = authenticate
        self._wanted = list(inspect.signature(authenticate).parameters)

    async def caller(self, request: HTTPConnection) -> Caller:
        offered = {
            "request": request,
            "scope": request.scope,
            "path": request.url.path,
            "method": request.scope.get("method", "GET"),
            "path_params": request.path_params,
            "query_params": request.query_params,
            "headers": dict(request.scope["headers"]),
            "authorization": request.headers.get("authorization"),
            "body": None,
        }
        if "body" in self._wanted and isinstance(request, Request) and await request.body():
            # The project's own routes may take forms and files.
            with suppress(Invalid):
                offered["body"] = await request.json()
        arguments = {name: offered[name] for name in self._wanted if name in offered}
        with handler_refusals(Unauthenticated("The credentials are refused.")), acting_as(PROJECT):
            if inspect.iscoroutinefunction(self._authenticate):
                result = await self._authenticate(**arguments)
            else:
                result = await asyncio.to_thread(self._authenticate, **arguments)
        return Caller.of(_user(result))


def _user(result: Any) -> User:
    scopes = {}
    # A named tuple may be the user itself.
    if isinstance(result, tuple) and len(result) == 2 and not hasattr(result, "identity"):
        given, result = result
        # Starlette's AuthCredentials, or a list.
        scopes[SCOPES] = _names(getattr(given, "scopes", given))
    if isinstance(result, str):
        result = {"identity": result}
    fields = dict(result) if isinstance(result, Mapping) else _fields_of(result)
    if not fields.get("identity") or fields.get("is_authenticated") is False:
        raise Unauthenticated("The credentials name no user.")
    fields["permissions"] = _names(fields.get("permissions"))
    return User(fields | scopes, None if isinstance(result, Mapping) else result)


def _names(given: Any) -> list[str]:
    """OAuth writes scopes as one string."""
    return given.split() if isinstance(given, str) else list(given or ())


def _fields_of(user: Any) -> dict[str, Any]:
    """Not its other properties, which may do anything when they are read."""
    if isinstance(user, BaseModel):
        own = user.model_dump()
    else:
        declared = {*getattr(user, "_fields", ()), *getattr(user, "__slots__", ())} | {
            name for name, value in inspect.getmembers(type(user)) if isinstance(value, str | int | list)
        }
        own = {name: getattr(user, name, None) for name in sorted(declared) if not name.startswith("_")}
        own |= getattr(user, "__dict__", {})
    for name in _USER_FIELDS:
        # Starlette's BaseUser raises the second for what a subclass leaves out.
        with suppress(AttributeError, NotImplementedError):
            own[name] = getattr(user, name)
    return own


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


_HMAC = ["HS256", "HS384", "HS512"]
_PUBLIC_KEY = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_CLOCK_SKEW_SECONDS = 30


def _caller(name: str, roles: list[str]) -> Caller:
    return Caller.of(User({"identity": name, "permissions": roles}))


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


class ApiKeys:
    def __init__(self, entries: list[ApiKey]) -> None:
        self._known = [
            (_digest(entry.key.get_secret_value()), _caller(entry.user, entry.roles)) for entry in entries
        ]

    def caller(self, key: str) -> Caller | None:
        # Digests, and every one of them: the time taken tells neither a key's length nor its place.
        given = _digest(key)
        matches = [caller for digest, caller in self._known if hmac.compare_digest(digest, given)]
        return matches[0] if matches else None


class Jwts:
    def __init__(self, config: JwtConfig) -> None:
        self._config = config
        self._keys = PublishedKeys(str(config.jwks_url)) if config.jwks_url else None

    async def caller(self, token: str) -> Caller:
        config = self._config
        try:
            claims = jwt.decode(
                token,
                await self._key_for(token),
                algorithms=_PUBLIC_KEY if self._keys else _HMAC,
                issuer=config.issuer,
                audience=config.audience,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp"]},
            )
        except jwt.PyJWTError as error:
            raise Unauthenticated(f"The token is refused: {error}") from None
        name, roles = _claim(claims, config.user_claim), _claim(claims, config.roles_claim)
        if not isinstance(name, str) or not name or not name.isprintable():
            raise Unauthenticated(f'The token names no user in its claim "{config.user_claim}".')
        if isinstance(roles, str):
            roles = roles.split()
        return _caller(
            name, [role for role in roles if isinstance(role, str)] if isinstance(roles, list) else []
        )

    async def _key_for(self, token: str) -> Any:
        if self._keys is not None:
            return await self._keys.key_for(token)
        assert self._config.secret is not None
        return self._config.secret.get_secret_value()


def _claim(claims: dict[str, Any], path: str) -> Any:
    # Some providers name claims by URL, dots and all.
    if path in claims:
        return claims[path]
    value: Any = claims
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
