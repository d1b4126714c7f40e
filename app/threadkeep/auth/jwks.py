"""The keys that an issuer of tokens publishes at its JWKS URL."""

import asyncio
import math
import time
from http.client import HTTPException

import jwt
import structlog

from threadkeep.errors import Unauthenticated, Unavailable
from threadkeep.pacing import TokenBucket
from threadkeep.tasks import start_thread

log = structlog.get_logger(__name__)

_FRESH_SECONDS = 300
_TRUSTED_SECONDS = 86400
_FETCH_SECONDS = 5
_NOT_A_KEY_SET = 'its reply is not JSON with a list of "keys". Is that the URL of a web page?'


class PublishedKeys:
    """Known keys outlast an outage of the issuer, for a day. All who wait share one fetch."""

    def __init__(self, url: str) -> None:
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=_FETCH_SECONDS)
        self._keys: dict[str, jwt.PyJWK] = {}
        self._fetched_at = -math.inf
        self._problem: str | None = None
        self._fetch: asyncio.Task[None] | None = None
        # Anyone can send a token that names an unknown key.
        self._fetches = TokenBucket(3, 1 / 2)

    async def key_for(self, token: str) -> jwt.PyJWK:
        """Raises Unauthenticated, Unavailable or PyJWTError."""
        key_id = jwt.get_unverified_header(token).get("kid", "")
        if self._age > _FRESH_SECONDS or key_id not in self._keys:
            if self._fetch is None and not self._fetches.reserve():
                self._fetch = asyncio.create_task(self._refresh())
            # An issuer that is known to be down mustn't slow the holders of known keys.
            if self._fetch and not (self._problem and self._trusted(key_id)):
                await asyncio.shield(self._fetch)
        if key := self._trusted(key_id):
            return key
        if self._problem:
            raise Unavailable(f"The keys at auth.jwt.jwks_url can't be fetched: {self._problem}")
        raise Unauthenticated("The token is refused: its issuer publishes no key with its `kid`.")

    @property
    def _age(self) -> float:
        return time.monotonic() - self._fetched_at

    def _trusted(self, key_id: str) -> jwt.PyJWK | None:
        return self._keys.get(key_id) if self._age < _TRUSTED_SECONDS else None

    async def _refresh(self) -> None:
        was_working = self._problem is None
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                self._keys = await asyncio.wrap_future(start_thread(self._download))
            self._fetched_at, self._problem = time.monotonic(), None
        except (jwt.PyJWKClientConnectionError, OSError, HTTPException) as error:
            status = getattr(error.__cause__, "code", None)
            self._problem = f"it answers with status {status}." if status else "it doesn't answer."
        except (jwt.PyJWTError, ValueError, TypeError, KeyError, AttributeError):
            self._problem = _NOT_A_KEY_SET
        finally:
            self._fetch = None
        if self._problem and was_working:
            log.warning("can't fetch auth.jwt.jwks_url", cause=self._problem, known_keys=len(self._keys))

    def _download(self) -> dict[str, jwt.PyJWK]:
        listed = self._client.fetch_data()["keys"]
        # An empty list is the issuer's word that every key is withdrawn.
        keys = [] if listed == [] else jwt.PyJWKSet(listed).keys
        return {key.key_id: key for key in keys if key.key_id and key.public_key_use in ("sig", None)}
