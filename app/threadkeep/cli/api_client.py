"""Reaches a running server, for the commands that are its clients."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from threadkeep.cli.startup import read_environment
from threadkeep.cli.terminal import harmless
from threadkeep.errors import StartupError
from threadkeep.settings.env import read_settings

_TIMEOUT = httpx.Timeout(300, connect=10)


@dataclass(frozen=True)
class ApiClient:
    url: str
    api_key: str | None

    @classmethod
    def of(cls, args: Namespace) -> "ApiClient":
        read_environment()
        url = args.url or f"http://127.0.0.1:{read_settings().port}"
        if not url.startswith(("http://", "https://")):
            raise StartupError("--url must start with http:// or https://")
        return cls(url, args.api_key or os.environ.get("THREADKEEP_API_KEY") or None)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.InvalidURL, UnicodeEncodeError):
            raise StartupError("The URL or the API key has characters that can't be sent.") from None
        except httpx.RequestError as error:
            raise StartupError(
                f"Can't reach {httpx.URL(self.url).copy_with(userinfo=b'')} ({type(error).__name__}). "
                "Start `threadkeep serve`, or give --url."
            ) from None

    def request(self, method: str, path: str, body: bytes | None = None) -> dict[str, Any]:
        """The reply's JSON. Raises StartupError."""
        headers = {"x-api-key": self.api_key} if self.api_key else {}
        with self.reaching(), httpx.Client(base_url=self.url, headers=headers, timeout=_TIMEOUT) as client:
            response = client.request(method, path, content=body)
        try:
            reply = response.json()
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise refused(response.status_code, "That is no reply of Threadkeep's. Check --url.")
        if not response.is_success:
            raise refused(response.status_code, reply.get("message", response.reason_phrase))
        return reply


def refused(status: int, reason: object) -> StartupError:
    advice = " Give --api-key, or set THREADKEEP_API_KEY." if status == 401 else ""
    return StartupError(harmless(f"The server answered {status}: {reason}{advice}"))
