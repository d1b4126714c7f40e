"""Builds the parts that `threadkeep adopt` needs, and takes it through its steps. It runs no worker."""

import logging
import re
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import replace

import psycopg
import uvloop
from langgraph.store.memory import InMemoryStore

from threadkeep.adoption.assistants import copy_assistants
from threadkeep.adoption.comparing import Comparer
from threadkeep.adoption.encodings import Encodings, aes_cipher
from threadkeep.adoption.items import ItemCopier
from threadkeep.adoption.naming import Naming
from threadkeep.adoption.options import Options
from threadkeep.adoption.parts import Adoption
from threadkeep.adoption.report import AdoptionReport
from threadkeep.adoption.source import open_source, require_apart
from threadkeep.adoption.threads import Inbox, ThreadCopier
from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.notices import Notices
from threadkeep.assistants.directory import Directory
from threadkeep.cluster.folder import locate
from threadkeep.db import codec, seals
from threadkeep.db.hub import Hub
from threadkeep.db.migrate import current_revision, known_revisions, migrate
from threadkeep.db.silence import connect_patiently
from threadkeep.db.url import connect_options, reachable
from threadkeep.errors import StartupError, Unavailable
from threadkeep.graphs.importing import import_module_of
from threadkeep.process.database import DatabaseUrls, database_urls, require_not_an_applications
from threadkeep.process.loading import Loader
from threadkeep.process.wiring import wire_up
from threadkeep.queue.jobs import Queue
from threadkeep.queue.journal import Journal
from threadkeep.secrets import configured_secrets, hide_in_this_process, scrubbed, secrets_in
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.store.vectors import create_table
from threadkeep.telemetry.logs import configure_logs
from threadkeep.upstream.sdk_server import has_handlers
from threadkeep.webhooks.outbox import Outbox

_LOCK = int.from_bytes(b"tkadopts")
# The tables grow fast, and a plan from when they were empty would read all of them for each thread.
_SESSION = "SET enable_seqscan = off; SET jit = off"


def adopt(
    settings: Settings, project: Project, source_url: str, options: Options, report: AdoptionReport
) -> None:
    """Raises StartupError. What it has copied by then stays."""
    configure_logs("warning")
    # It would log each class that it doesn't revive, with advice that doesn't hold here.
    logging.getLogger("langgraph.checkpoint.serde.jsonplus").setLevel(logging.ERROR)
    source_url = reachable(source_url, "The source", only_reads=True)
    password = {"password": connect_options(source_url).get("password")}
    hide_in_this_process({*configured_secrets(settings, project), *secrets_in(password)})
    serde = project.checkpointer.serde
    if serde.allowed_msgpack_modules is True or serde.allowed_json_modules is True:
        raise StartupError(
            "This project revives any class that a checkpoint names, so an adopted row could run code. "
            "In checkpointer.serde, list your classes in place of `true`."
        )
    try:
        with ExitStack() as stack:
            urls = None
            if settings.database_url or not options.dry_run or locate(settings.data_dir).major_version():
                urls = stack.enter_context(database_urls(settings, pgvector=project.store.index is not None))
                require_apart(source_url, urls.direct)
                require_not_an_applications(settings, urls)
            uvloop.run(_adopt(settings, project, source_url, urls, options, report))
    except (psycopg.Error, Unavailable) as error:
        cause = scrubbed(str(error).partition("\n")[0]).rstrip(".")
        raise StartupError(f"Adopting broke off: {cause}. Run it again to go on from there.") from None


async def _adopt(
    settings: Settings,
    project: Project,
    source_url: str,
    urls: DatabaseUrls | None,
    options: Options,
    report: AdoptionReport,
) -> None:
    async with AsyncExitStack() as stack:
        source = await stack.enter_async_context(open_source(source_url))
        loaded = await Loader(project).load(stack)
        encodings = _encodings(project, options, report, is_aegra=source.is_aegra)
        if urls and not options.dry_run:
            stack.enter_context(_alone(urls.direct))
            migrate(urls.direct)
        db = inbox = comparer = None
        if urls and _is_up_to_date(urls.direct):
            seals.use_key_of(urls.direct)
            db = await stack.enter_async_context(urls.pool(settings.pool_size, session=_SESSION))
        # A factory may use the store, and reading the source must change nothing.
        scratch = InMemoryStore()
        naming = Naming(options, Directory(loaded.graphs, lambda user: scratch), project.auth is not None)
        adoption = Adoption(source, db, project, options, naming, encodings, report)
        if urls and db and not options.dry_run:
            await create_table(db, project)
            hub = Hub(db, urls.direct)
            queue = Queue(db, hub)
            wiring = wire_up(settings, project, replace(loaded, auth=None), db, hub, queue, Journal(db, hub))
            # These questions were put long ago, so no webhook or notice tells of them.
            silent = Outbox(db, queue, None)
            inbox = Inbox(Approvals(silent, Notices(db, silent, (), None), project.approvals), wiring.feed)
            comparer = Comparer(adoption, db, wiring.service)

        if source.is_aegra:
            await copy_assistants(adoption)
            if loaded.auth and has_handlers(loaded.auth):
                report.note(
                    "Aegra kept users apart whatever your @auth.on handlers returned. Here a handler decides "
                    "alone, so check that each one filters by owner before you serve."
                )
            if "crons" in source.columns:
                report.note("Aegra's crons don't come over. Create them again.", await source.count("crons"))
        if "store" in source.columns:
            by_user = project.auth is not None and loaded.splits_store
            await ItemCopier(adoption, loaded.index, by_user=by_user).copy_all()
        if source.has_threads:
            await ThreadCopier(adoption, inbox).copy_all()
            if comparer:
                await comparer.compare_all()


def _encodings(project: Project, options: Options, report: AdoptionReport, *, is_aegra: bool) -> Encodings:
    def tell(name: str, _: str) -> None:
        report.note(
            f"Objects of {name} come back as plain data. If that is a class of yours, list it in "
            "checkpointer.serde.allowed_msgpack_modules, or give --module if its module was renamed."
        )

    serde = project.checkpointer.serde
    ours = codec.serializer(serde.allowed_msgpack_modules, serde.allowed_json_modules).telling(tell)
    modules = {}
    for name, entry in project.graphs.items() if is_aegra else ():
        # Aegra loads each graph's file under a name of its own making.
        module = import_module_of(entry.path, project, ("graphs", name, "path"))
        modules["aegra_graphs." + re.sub(r"[./-]", "_", name)] = module.__name__
    return Encodings(ours, aes_cipher() if options.decrypt else None, {**modules, **options.modules})


def _is_up_to_date(url: str) -> bool:
    with connect_patiently(url) as conn:
        return current_revision(conn) == known_revisions()[-1]


@contextmanager
def _alone(url: str) -> Iterator[None]:
    """The lock ends with its connection, also after kill -9."""
    with connect_patiently(url) as conn:
        if conn.execute("SELECT pg_try_advisory_lock(%s)", [_LOCK]).fetchone() != (True,):
            raise StartupError(
                "Another `threadkeep adopt` is copying into this database. Wait for it to end."
            )
        yield
        # Behind a pooler, the session outlives us.
        conn.execute("SELECT pg_advisory_unlock(%s)", [_LOCK])
