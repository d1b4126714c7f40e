"""The one place where the parts are built and wired."""

import asyncio
import gc
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import uvloop
from langgraph.store.postgres.aio import AsyncPostgresStore
from langgraph_sdk import Auth

from threadkeep.agent.build import build_agent
from threadkeep.api.app import build_app
from threadkeep.api.listener import Listener, bind
from threadkeep.api.services import Services
from threadkeep.approvals.expiry import Expiry
from threadkeep.approvals.intake import Intake
from threadkeep.assistants.directory import Directory
from threadkeep.auth.access import Access
from threadkeep.checkpoints.factory import Checkpoints
from threadkeep.db.hub import Hub
from threadkeep.db.locate import database_url, reachable
from threadkeep.db.migrate import migrate
from threadkeep.db.pool import Database
from threadkeep.events.feed import Feed
from threadkeep.graphs.hosted import HostedGraph, load_graphs, version_of
from threadkeep.graphs.importing import import_object
from threadkeep.mcp.hosted import hosting
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.queue.jobs import Queue
from threadkeep.queue.journal import Journal
from threadkeep.queue.lease import Lease
from threadkeep.runs.dispatch import Dispatcher
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locks
from threadkeep.runs.retention import Retention
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.telemetry.logs import configure_logs
from threadkeep.webhooks.outbox import Outbox
from threadkeep.worker.chores import Chore, doing
from threadkeep.worker.parts import Parts
from threadkeep.worker.worker import Worker

# Sync nodes and tools mostly wait on a network. Python's default would let only a handful do so at once.
_THREADS = 256


def serve(settings: Settings, project: Project, notes: Sequence[str]) -> None:
    """Serve until SIGTERM or SIGINT. Raises StartupError."""
    configure_logs(settings.log_level)
    with bind(settings, has_auth=project.auth is not None) as socket, database_url(settings) as url:
        direct = settings.direct_database_url
        direct_url = reachable(direct.get_secret_value(), "THREADKEEP_DIRECT_DATABASE_URL") if direct else url
        migrate(direct_url)
        # Not asyncio.run: it would wait for the threads of sync nodes that never return.
        uvloop.new_event_loop().run_until_complete(
            _serve(settings, project, url, direct_url, Listener(socket, project, notes))
        )


async def _serve(settings: Settings, project: Project, url: str, direct_url: str, listener: Listener) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    async with AsyncExitStack() as stack:
        stop = stack.enter_context(listener.catching_signals())
        supervisor = await stack.enter_async_context(Supervisor(project.mcp_servers, project.root))
        stack.enter_context(hosting(supervisor))
        directory = Directory(_hosted_graphs(project, supervisor))
        access = Access(project.auth, _custom_auth(project))

        # A pooler in transaction mode may not know prepared statements.
        db = await stack.enter_async_context(Database(url, settings.pool_size, prepare=url == direct_url))
        hub = Hub(db, direct_url)
        feed = Feed(hub)
        queue = await stack.enter_async_context(Queue(db, hub))
        checkpoints = Checkpoints(db, project.checkpointer.serde)
        store = AsyncPostgresStore(db.pool)
        outbox = Outbox(db, queue, project.webhooks)
        locks = Locks(db, hub, outbox)
        dispatcher = Dispatcher(db, queue)
        runs = Runs(db, locks, dispatcher, feed, settings, project)
        intake = Intake(locks, runs, directory, feed, project.approvals)
        services = Services(
            settings,
            project,
            db,
            feed,
            access,
            checkpoints,
            store,
            directory,
            supervisor,
            outbox,
            locks,
            runs,
            intake,
        )

        worker = None
        if settings.role != "api":
            journal = await stack.enter_async_context(Journal(db, hub))
            lease = await stack.enter_async_context(
                Lease(db, direct_url, settings.lease, settings.max_blocked)
            )
            parts = Parts(settings, db, journal, feed, checkpoints, store, directory, locks, runs)
            worker = dispatcher.local = Worker(parts, hub, queue, lease, dispatcher, outbox)
        await stack.enter_async_context(hub)
        if worker is not None:
            retention = Retention(db, locks, runs, settings.event_retention)
            chores = [
                *worker.chores,
                Chore(runs.dispatch_due, every=1),
                Chore(Expiry(db, locks, runs, directory).sweep, every=1),
                Chore(retention.sweep, every=settings.sweep_interval),
            ]
            await stack.enter_async_context(doing(chores))

        async with listener.serving(build_app(services), directory.graphs):
            # What was loaded stays for good; the collector needn't walk it again and again.
            gc.freeze()
            gc.set_threshold(20_000, 10, 10)
            await stop.wait()
            services.draining = True
            if worker is not None:
                await worker.drain()
            feed.close()


def _hosted_graphs(project: Project, supervisor: Supervisor) -> dict[str, HostedGraph]:
    graphs = load_graphs(project)
    for name, agent in project.agents.items():
        version = agent.version or version_of(agent.model_dump_json())
        graph = build_agent(name, project, supervisor)
        graphs[name] = HostedGraph(name, graph, version=version, description=agent.description)
    return graphs


def _custom_auth(project: Project) -> Auth | None:
    if project.auth is None or project.auth.path is None:
        return None
    auth = import_object(project.auth.path, project, ("auth", "path"))
    if not isinstance(auth, Auth):
        raise project.error(("auth", "path"), f"{project.auth.path} is not a langgraph_sdk.Auth")
    return auth
