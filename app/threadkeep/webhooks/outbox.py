"""Queues a notice in the transaction that makes it true, and delivers it later."""

import asyncio
import base64
import hashlib
import hmac
import ssl
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import httpx
import structlog
from pydantic import HttpUrl, ValidationError

from threadkeep import wire
from threadkeep.db.pool import Connection, Database, until_available
from threadkeep.errors import Invalid
from threadkeep.queue import jobs
from threadkeep.queue.jobs import Job, Queue
from threadkeep.settings.access import WebhookConfig, signing_key
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

TASK = "webhook"
_RETRY_SECONDS = (1, 5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)
_TIMEOUT_SECONDS = 10

Sender = Callable[[Json], Awaitable[str | None]]
"""Delivers what a job's arguments describe. Returns what went wrong, if it is to be tried again."""


@dataclass
class Outbox:
    _db: Database
    _queue: Queue
    _config: WebhookConfig | None
    _ignores_own: bool = False
    _senders: dict[str, Sender] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.deliver_with(TASK, self._send_webhook)

    def deliver_with(self, task: str, sender: Sender) -> None:
        self._senders[task] = sender

    async def add(self, conn: Connection, task: str, args: Json, delay: float = 0) -> None:
        """Delivered at least once, if the caller's transaction commits."""
        await self._queue.add(conn, task, {**args, "tries": 0}, delay=delay)

    def checked(self, url: str, called: str = "webhook") -> str | None:
        """The URL in its normal form, if a caller may name it as a run's webhook. Raises Invalid."""
        if self._ignores_own:
            return None
        try:
            given = HttpUrl(url)
        except ValidationError:
            raise Invalid(f"`{called}` is not an http or https URL.") from None
        if not self._config or not any(_lies_below(given, allowed) for allowed in self._config.allow):
            raise Invalid(
                f"That `{called}` is not allowed. The project file lists destinations in webhooks.allow."
            )
        return str(given)

    @property
    def takes_own_urls(self) -> bool:
        return bool(self._config and self._config.allow and not self._ignores_own)

    @property
    def wants_approvals(self) -> bool:
        return bool(self._config and self._config.approvals)

    async def tell_of_approval(self, conn: Connection, approval: Mapping[str, Any]) -> None:
        what = "requested" if approval["status"] == "pending" else approval["status"]
        for url in self._config.approvals if self._config else ():
            await self._add(conn, str(url), f"approval.{what}", approval)

    def wants_runs(self, own_url: str | None) -> bool:
        return self._config is not None and bool(own_url or self._config.runs)

    async def tell_of_run(self, conn: Connection, run: Mapping[str, Any], own_url: str | None) -> None:
        assert self._config is not None
        for url in [*map(str, self._config.runs), *([own_url] if own_url else [])]:
            await self._add(conn, url, "run.finished", run)

    async def _add(self, conn: Connection, url: str, kind: str, fields: Mapping[str, Any]) -> None:
        body = wire.dumps({"type": kind, "timestamp": datetime.now(UTC), **fields}).decode()
        await self.add(conn, TASK, {"url": url, "id": f"msg_{uuid.uuid4().hex}", "body": body})

    async def deliver(self, job: Job) -> None:
        problem = await self._senders[job.task](job.args)
        tries = job.args["tries"]
        delay = _RETRY_SECONDS[tries] if problem and tries < len(_RETRY_SECONDS) else None
        if problem:
            # Only the host: the rest of such a URL is often its secret.
            where = {"host": httpx.URL(job.args["url"]).host} if "url" in job.args else {}
            log.warning(f"{job.task} failed", **where, problem=problem, retry_in=delay)
        await until_available(lambda: self._end(job, {**job.args, "tries": tries + 1}, delay))

    async def take_back(self, job: Job) -> None:
        """Offer a lost job again."""
        await self._end(job, job.args, 0)

    async def _end(self, job: Job, args: dict[str, Any], again_in: float | None) -> None:
        async with self._db.transaction() as conn:
            if await jobs.remove(conn, job.id) and again_in is not None:
                await self._queue.add(conn, job.task, args, delay=again_in)

    async def _send_webhook(self, args: Json) -> str | None:
        return await self.post_signed(args["url"], args["id"], args["body"], {})

    async def post_signed(self, url: str, message_id: str, body: str, more: Mapping[str, str]) -> str | None:
        """As Standard Webhooks has it, with `more` headers. Returns what went wrong."""
        if self._config is None:
            return "this process has no webhooks section"
        stamp = str(int(time.time()))
        signature = hmac.digest(
            signing_key(self._config.secret), f"{message_id}.{stamp}.{body}".encode(), hashlib.sha256
        )
        headers = {
            **more,
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": stamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                httpx.AsyncClient(follow_redirects=False, timeout=None, verify=self._tls) as client,
                client.stream("POST", url, content=body, headers=headers) as reply,
            ):
                return None if reply.is_success else f"status {reply.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()


def _lies_below(given: HttpUrl, allowed: HttpUrl) -> bool:
    path, base = unquote(given.path or "/"), unquote(allowed.path or "/").rstrip("/")
    return (
        (given.scheme, given.host, given.port) == (allowed.scheme, allowed.host, allowed.port)
        and (path == base or path.startswith(f"{base}/"))
        and ".." not in path
    )
