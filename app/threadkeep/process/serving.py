"""A server's life: it starts its parts in order, serves until a signal, and drains."""

import asyncio
import gc
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack

import uvloop

from threadkeep.api.app import build_apps
from threadkeep.api.routing import Api
from threadkeep.auth.authentication import Authenticator
from threadkeep.console.site import with_console
from threadkeep.db import seals
from threadkeep.db.migrate import migrate
from threadkeep.process.children import run_copies
from threadkeep.process.connections import allow_more_files
from threadkeep.process.database import DatabaseUrls, database_urls, database_warnings
from threadkeep.process.listener import Listener, bind, require_auth_or_loopback
from threadkeep.process.loading import Loader
from threadkeep.process.parts import run_to_its_end, start_parts
from threadkeep.secrets import configured_secrets, hide_in_this_process
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.telemetry import origin
from threadkeep.telemetry.logs import configure_logs
from threadkeep.webhooks.destinations import link_warnings
from threadkeep.worker.executor import SharingExecutor


def serve(settings: Settings, project: Project, notes: Sequence[str]) -> None:
    """Serve until SIGTERM or SIGINT. Raises StartupError."""
    hide_in_this_process(configured_secrets(settings, project))
    configure_logs(settings.log_level)
    require_auth_or_loopback(settings, project)
    allow_more_files()
    with bind(settings) as socket, database_urls(settings, pgvector=project.store.index is not None) as urls:
        warnings = [*database_warnings(settings, urls), *link_warnings(settings, project)]
        notes = [*notes, *(f"Warning: {warning}" for warning in warnings)]
        migrate(urls.direct)
        seals.use_key_of(urls.direct)

        def serve_here(announce: bool) -> None:
            listener = Listener(socket, project, notes, announce)
            run_to_its_end(uvloop.new_event_loop().create_task(_serve(settings, project, urls, listener)))

        if settings.workers == 1:
            serve_here(True)
        else:
            run_copies(settings.workers, serve_here)


def _tell_url(settings: Settings, project: Project, listener: Listener) -> None:
    """Graphs find it in their config, and in the variable that `langgraph dev` sets."""
    own = None if settings.role == "worker" else listener.url
    if url := project.http.api_url(settings.public_url) if settings.public_url else own:
        origin.api_url.set(url)
        os.environ.setdefault("LANGGRAPH_API_URL", url)


async def _serve(settings: Settings, project: Project, urls: DatabaseUrls, listener: Listener) -> None:
    asyncio.get_running_loop().set_default_executor(SharingExecutor())
    _tell_url(settings, project, listener)
    died = asyncio.get_running_loop().create_future()

    def on_death(task: str) -> None:
        if not died.done():
            died.set_result(task)

    async with AsyncExitStack() as stack:
        stop = stack.enter_context(listener.catching_signals())
        loader = Loader(project)
        loaded = await loader.load(stack, on_death)
        parts = await start_parts(stack, settings, project, loaded, urls, on_death)
        wiring, worker, operations = parts.wiring, parts.worker, parts.wiring.service.operations

        def give_up(_: object) -> None:
            operations.dead_task = died.result()
            if worker is not None:
                worker.give_up()

        died.add_done_callback(give_up)
        api = Api(wiring.service, Authenticator(project.auth, loaded.auth), settings, project)
        apps = build_apps(api, loaded.app)
        loaded.loopback.connect(apps.inside, api.authenticator.enabled)
        # The lifespan may call the API. The only runs that start before it is up are those that it asks for.
        wiring.telemetry.tracer = await loader.start(loaded, stack)
        for name, chore in (worker.chores | wiring.chores).items() if worker else ():
            parts.tasks.spawn(chore.repeat(), vital=name)

        app = apps.public
        if settings.role != "worker":
            app = with_console(app, project.http.mount_prefix, loaded.app.app if loaded.app else None)
        async with listener.serving(app, loaded.graphs):
            # What was loaded stays for good; the collector needn't walk it again and again.
            gc.freeze()
            await stop.wait()
            operations.is_stopping = True
            if worker is not None:
                await worker.drain()
            wiring.feed.close()
