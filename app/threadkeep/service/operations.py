"""What operators ask of a process: its health, its figures and its MCP servers.

All but health are for admins, since they tell of every user's runs.
"""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import psycopg
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from threadkeep.approvals.records import backlog as approvals_backlog
from threadkeep.auth.authorization import require_admin
from threadkeep.auth.caller import Caller
from threadkeep.db.pool import Database
from threadkeep.errors import Unavailable
from threadkeep.mcp.status import ServerStatus
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.runs.records import backlog as runs_backlog
from threadkeep.telemetry.metrics import Metrics
from threadkeep.tools.stats import Period, ToolStats

_PATIENCE_SECONDS = 3
_READY_SECONDS = 2


@dataclass
class OperationsService:
    db: Database
    supervisor: Supervisor
    tool_stats: ToolStats
    metrics: Metrics
    is_stopping: bool = False
    dead_task: str | None = None
    """A background task that the process can't do without, and that has ended."""
    _ping: asyncio.Task[str | None] | None = None

    def require_alive(self) -> None:
        """Raises Unavailable if only a restart can help."""
        if self.dead_task:
            raise Unavailable(f"This server has lost {self.dead_task}. Its log has the cause. Restart it.")

    async def require_ready(self) -> None:
        self.require_alive()
        if self.is_stopping:
            raise Unavailable("This server is stopping.")
        if not self.supervisor.ready():
            raise Unavailable("A required MCP server is down. GET /mcp-servers has the cause.")
        # Never cancelled: psycopg would wait to have that confirmed, and hide the silence from the watchdog.
        if self._ping is None or self._ping.done():
            self._ping = asyncio.create_task(self._trouble_with_database())
        done, _ = await asyncio.wait([self._ping], timeout=_READY_SECONDS)
        if not done or self.db.watchdog.has_doubts:
            raise Unavailable("The database doesn't answer.")
        if trouble := done.pop().result():
            raise Unavailable(trouble)

    async def _trouble_with_database(self) -> str | None:
        try:
            await self.db.ping()
        except psycopg.errors.ReadOnlySqlTransaction:
            return "The database is read-only."
        except psycopg.Error:
            return "The database is unavailable."
        return None

    def mcp_servers(self, caller: Caller) -> list[ServerStatus]:
        require_admin(caller)
        return self.supervisor.statuses()

    async def restart_mcp_server(self, caller: Caller, name: str) -> ServerStatus:
        require_admin(caller)
        return await self.supervisor.restart(name)

    async def tool_periods(self, caller: Caller, hours: float) -> list[Period]:
        require_admin(caller)
        return await self.tool_stats.read(hours)

    async def scrape(self, caller: Caller) -> bytes:
        """Prometheus's text format. It answers even while the database doesn't."""
        require_admin(caller)
        # First, so that the scrape's own connection isn't counted.
        own = list(self._of_this_process())
        # Not a timeout around the query: psycopg would go on to wait for the database to confirm the cancel.
        query = asyncio.create_task(self._of_all_replicas())
        await asyncio.wait([query], timeout=_PATIENCE_SECONDS)
        shared = [] if query.cancel() else query.result()
        is_up = _gauge("database_up", "Whether the database answered this scrape.", bool(shared))
        return self.metrics.render([*own, is_up, *shared])

    async def _of_all_replicas(self) -> list[Metric]:
        try:
            (depths, oldest_run), (approvals, oldest) = (
                await runs_backlog(self.db),
                await approvals_backlog(self.db),
            )
        except psycopg.OperationalError:
            return []
        return [
            _gauges(
                "queue_depth",
                "Runs that are ready for a worker, behind another of their thread, or scheduled for later.",
                "state",
                depths,
            ),
            _gauge("queue_oldest_seconds", "The longest wait for a worker.", oldest_run),
            _gauge("approvals_pending", "Interrupts that wait for an answer.", approvals),
            _gauge("approval_oldest_seconds", "The longest wait for an answer.", oldest),
        ]

    def _of_this_process(self) -> Iterator[Metric]:
        pool = self.db.pool.get_stats()
        connections = {"busy": pool["pool_size"] - pool["pool_available"], "idle": pool["pool_available"]}
        yield _gauges("pool_connections", "The pool's database connections.", "state", connections)
        yield _gauge("pool_limit", "The most connections that the pool opens.", pool["pool_max"])
        yield _gauge("pool_waiting", "Tasks that wait for a connection.", pool.get("requests_waiting", 0))

        servers = [server for server in self.supervisor.statuses() if server.state != "disabled"]
        ready = {server.name: server.state == "ready" for server in servers}
        yield _gauges("mcp_up", "Whether an MCP server is ready.", "server", ready)
        restarts = CounterMetricFamily(
            "threadkeep_mcp_restarts", "Starts after the first.", labels=["server"]
        )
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
