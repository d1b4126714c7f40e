"""Figures for operators. For admins, since they cover every user's runs."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Annotated

import psycopg
from fastapi import Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from threadkeep.api.bodies import new_router
from threadkeep.api.services import Authenticated, Services
from threadkeep.runs import backlog
from threadkeep.runs.backlog import Backlog
from threadkeep.tools.stats import Period

router = new_router("Monitoring")

_PATIENCE_SECONDS = 3


@router.get("/tool-stats")
async def tool_stats(call: Authenticated, hours: Annotated[float, Query(gt=0, le=8784)] = 24) -> list[Period]:
    """Calls, failures and time per tool and period, over all replicas."""
    call.require_admin()
    return await call.services.tool_stats.read(hours)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(call: Authenticated) -> Response:
    """In Prometheus's text format. It answers even while the database doesn't."""
    call.require_admin()
    services = call.services
    # First, so that the scrape's own connection isn't counted.
    readings = list(_of_this_process(services))
    # Not a timeout around the query: psycopg would go on to wait for the database to confirm the cancel.
    query = asyncio.create_task(_backlog(services))
    await asyncio.wait([query], timeout=_PATIENCE_SECONDS)
    waiting = None if query.cancel() else query.result()
    readings.append(_gauge("database_up", "Whether the database answered this scrape.", waiting is not None))
    if waiting is not None:
        readings += _of_all_replicas(waiting)
    return Response(services.metrics.render(readings), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _backlog(services: Services) -> Backlog | None:
    try:
        return await backlog.measure(services.db)
    except psycopg.OperationalError:
        return None


def _of_all_replicas(waiting: Backlog) -> Iterator[Metric]:
    depths = {"ready": waiting.ready, "behind": waiting.behind, "scheduled": waiting.scheduled}
    yield _gauges("queue_depth", "Runs that haven't started.", "state", depths)
    yield _gauge("queue_oldest_seconds", "The longest wait for a worker.", waiting.oldest_ready_seconds)
    yield _gauge("approvals_pending", "Interrupts that wait for an answer.", waiting.approvals)
    yield _gauge(
        "approval_oldest_seconds", "The longest wait for an answer.", waiting.oldest_approval_seconds
    )


def _of_this_process(services: Services) -> Iterator[Metric]:
    pool = services.db.pool.get_stats()
    connections = {"busy": pool["pool_size"] - pool["pool_available"], "idle": pool["pool_available"]}
    yield _gauges("pool_connections", "The pool's database connections.", "state", connections)
    yield _gauge("pool_limit", "The most connections that the pool opens.", pool["pool_max"])
    yield _gauge("pool_waiting", "Tasks that wait for a connection.", pool.get("requests_waiting", 0))

    servers = [server for server in services.supervisor.statuses() if server.state != "disabled"]
    ready = {server.name: server.state == "ready" for server in servers}
    yield _gauges("mcp_up", "Whether an MCP server is ready.", "server", ready)
    restarts = CounterMetricFamily("threadkeep_mcp_restarts", "Starts after the first.", labels=["server"])
    for server in servers:
        restarts.add_metric([server.name], server.restarts)
    yield restarts


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"threadkeep_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"threadkeep_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
