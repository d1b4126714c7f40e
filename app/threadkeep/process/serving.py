"""The one place where the parts are built and wired."""

import asyncio
import gc
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any

import uvloop
from langgraph_sdk import Auth

from threadkeep.api.app import build_app
from threadkeep.api.hosting import running_project_app
from threadkeep.api.services import Services
from threadkeep.approvals.compatibility import Compatibility
from threadkeep.approvals.expiry import Expiry
from threadkeep.approvals.intake import Intake
from threadkeep.assistants.directory import Directory
from threadkeep.auth.access import Access
from threadkeep.checkpoints.savers import Savers
from threadkeep.console.site import with_console
from threadkeep.crons.firing import Firing
from threadkeep.db.hub import Hub
from threadkeep.db.migrate import migrate
from threadkeep.db.pool import Database
from threadkeep.db.url import reachable
from threadkeep.events.feed import Feed
from threadkeep.graphs.hosted import HostedGraph, load_graphs, version_of
from threadkeep.graphs.importing import import_object
from threadkeep.graphs.versions import with_versions
from threadkeep.mcp.graph_tools import hosting
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.process.children import run_copies
from threadkeep.process.database import database_url
from threadkeep.process.listener import Listener, bind
from threadkeep.queue.jobs import Queue
from threadkeep.queue.journal import Journal
from threadkeep.queue.lease import Lease
from threadkeep.runs.dispatch import Dispatcher
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locks
from threadkeep.runs.retention import Retention
from threadkeep.secrets import configured_secrets, hide_in_this_process
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project, StoreTtl, ThreadTtl
from threadkeep.store.spaces import Spaces
from threadkeep.store.vectors import prepare_index
from threadkeep.telemetry.calls import Telemetry
from threadkeep.telemetry.logs import configure_logs
from threadkeep.telemetry.metrics import Metrics
from threadkeep.telemetry.tracing import tracing
from threadkeep.tools.stats import ToolStats
from threadkeep.webhooks.outbox import Outbox
from threadkeep.worker.chores import Chore, doing
from threadkeep.worker.parts import Parts
from threadkeep.worker.worker import Worker

# Sync nodes and tools mostly wait on a network. Python's default would let only a handful do so at once.
_THREADS = 256


def serve(settings: Settings, project: Project, notes: Sequence[str]) -> None:
    """Serve until SIGTERM or SIGINT. Raises StartupError."""
    hide_in_this_process(configured_secrets(settings, project))
    configure_logs(settings.log_level)
    with bind(settings, has_auth=project.auth is not None) as socket, database_url(settings) as url:
        direct = settings.direct_database_url
        direct_url = reachable(direct.get_secret_value(), "THREADKEEP_DIRECT_DATABASE_URL") if direct else url
        migrate(direct_url)

        def serve_here(announce: bool) -> None:
            _run(_serve(settings, project, url, direct_url, Listener(socket, project, notes, announce)))

        if settings.workers == 1:
            serve_here(True)
        else:
            run_copies(settings.workers, serve_here)


def _run(main: Coroutine[Any, Any, None]) -> None:
    """Not asyncio.run, which would wait for the threads of sync nodes that never return."""
    loop = uvloop.new_event_loop()
    task = loop.create_task(main)
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        # sys.exit() in a node or a tool stops the loop. It should fail that run, not the server.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
    task.result()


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
        checkpoints = Savers(db, project.checkpointer.serde)
        store_ttl, thread_ttl = project.store.ttl or StoreTtl(), project.checkpointer.ttl or ThreadTtl()
        index = await prepare_index(db, project)
        spaces = Spaces(db, store_ttl, index, by_user=not access.has_handlers_for("store"))
        outbox = Outbox(db, queue, project.webhooks)
        locks = Locks(db, hub, outbox)
        dispatcher = Dispatcher(db, queue)
        runs = Runs(db, locks, dispatcher, feed, settings, project)
        compatibility = Compatibility(directory, checkpoints, spaces)
        intake = Intake(locks, runs, directory, feed, compatibility, project.approvals)
        retention = Retention(db, locks, runs, checkpoints, settings.event_retention, thread_ttl)
        tool_stats = ToolStats(db, settings.tool_stats_retention)
        stack.push_async_callback(tool_stats.flush_if_possible)
        metrics = Metrics()
        services = Services(
            settings,
            project,
            db,
            feed,
            access,
            checkpoints,
            spaces,
            directory,
            supervisor,
            outbox,
            locks,
            runs,
            intake,
            retention,
            tool_stats,
            metrics,
        )

        # Before the worker, so that graphs can rely on what its lifespan sets up.
        project_app = await stack.enter_async_context(running_project_app(project))

        # After the project's code has loaded, which may set up tracing in its own way.
        tracer = stack.enter_context(tracing())
        telemetry = Telemetry(metrics, tracer, settings.log_contents, tool_stats.count)

        worker = None
        if settings.role != "api":
            # Its own connection: every run waits for the journal, which mustn't queue behind requests.
            journal_db = await stack.enter_async_context(Database(url, 1, prepare=url == direct_url))
            journal = await stack.enter_async_context(Journal(journal_db, hub))
            lease = await stack.enter_async_context(
                Lease(db, direct_url, settings.lease, settings.max_blocked)
            )
            parts = Parts(settings, db, journal, feed, checkpoints, spaces, directory, locks, runs, telemetry)
            worker = dispatcher.local = Worker(parts, hub, queue, lease, dispatcher, outbox)
        await stack.enter_async_context(hub)
        if worker is not None:
            chores = [
                *worker.chores,
                Chore(runs.dispatch_due, every=1),
                Chore(Expiry(db, locks, runs, directory).sweep, every=1),
                Chore(Firing(db, intake, directory, access, project).fire_due, every=1),
                Chore(retention.sweep, every=_sweep_seconds(thread_ttl, settings)),
                Chore(tool_stats.flush, every=5),
                Chore(spaces.sweep, every=_sweep_seconds(store_ttl, settings)),
            ]
            await stack.enter_async_context(doing(chores))

        app = build_app(services, project_app)
        if settings.role != "worker":
            app = with_console(app, project.http.mount_prefix, project_app.app if project_app else None)
        async with listener.serving(app, directory.graphs):
            # What was loaded stays for good; the collector needn't walk it again and again.
            gc.freeze()
            gc.set_threshold(20_000, 10, 10)
            await stop.wait()
            services.draining = True
            if worker is not None:
                await worker.drain()
            feed.close()


def _sweep_seconds(ttl: StoreTtl | ThreadTtl, settings: Settings) -> float:
    return ttl.sweep_interval_minutes * 60 if ttl.sweep_interval_minutes else settings.sweep_interval


def _hosted_graphs(project: Project, supervisor: Supervisor) -> dict[str, HostedGraph]:
    graphs = load_graphs(project)
    for name, agent in project.agents.items():
        # Here, because a project without agents would pay a third of its start for the model clients.
        from threadkeep.agent.build import build_agent

        version = agent.version or version_of(agent.model_dump_json())
        graph = build_agent(name, project, supervisor)
        graphs[name] = HostedGraph(name, graph, version=version, description=agent.description)
    return with_versions(project, graphs)


def _custom_auth(project: Project) -> Auth | None:
    if project.auth is None or project.auth.path is None:
        return None
    auth = import_object(project.auth.path, project, ("auth", "path"))
    if not isinstance(auth, Auth):
        raise project.error(("auth", "path"), f"{project.auth.path} is not a langgraph_sdk.Auth")
    return auth
