"""API keys and JWTs."""

import asyncio
import hashlib
import hmac
from typing import Any

import jwt

from threadkeep.auth.caller import Caller, User
from threadkeep.errors import Unauthenticated, Unavailable
from threadkeep.settings.access import ApiKey, JwtConfig

_HMAC = ["HS256", "HS384", "HS512"]
_PUBLIC_KEY = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_CLOCK_SKEW_SECONDS = 30


def _caller(name: str, roles: list[str]) -> Caller:
    return Caller(User({"identity": name, "permissions": roles}), frozenset(roles))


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
        self._keys = jwt.PyJWKClient(str(config.jwks_url), timeout=5) if config.jwks_url else None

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
        except jwt.PyJWKClientConnectionError:
            raise Unavailable("The keys at auth.jwt.jwks_url can't be fetched.") from None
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
            return await asyncio.to_thread(self._keys.get_signing_key_from_jwt, token)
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
