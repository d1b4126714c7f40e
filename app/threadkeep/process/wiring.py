"""Builds a process's parts on its database, and connects them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from threadkeep.approvals import keeping
from threadkeep.approvals.lifecycle import Approvals
from threadkeep.approvals.notices import Notices
from threadkeep.assistants.directory import Directory
from threadkeep.auth.authorization import Authorizer
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.hub import Hub
from threadkeep.db.pool import Database
from threadkeep.events.feed import Feed
from threadkeep.process.loading import LoadedProject
from threadkeep.queue.jobs import Queue
from threadkeep.queue.journal import Journal
from threadkeep.queue.lease import Lease
from threadkeep.runs.admission import Admission
from threadkeep.runs.dispatch import Dispatcher
from threadkeep.runs.expiry import expire_approvals
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.pushing import Pushes
from threadkeep.runs.retention import Retention
from threadkeep.runs.tightening import tighten_waiting_approvals
from threadkeep.secrets import configured_secrets
from threadkeep.service.answers import AnswerService
from threadkeep.service.assistants import AssistantService
from threadkeep.service.crons import CronService
from threadkeep.service.facade import Service
from threadkeep.service.inbox import InboxService
from threadkeep.service.lead_up import LeadUps
from threadkeep.service.operations import OperationsService
from threadkeep.service.runs import RunService
from threadkeep.service.state import StateService
from threadkeep.service.store import StoreService
from threadkeep.service.tasks import TaskService
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.service.threads import ThreadService
from threadkeep.service.transfer import TransferService
from threadkeep.service.usage import UsageService
from threadkeep.settings.access import UserLimits
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project, StoreTtl, ThreadTtl
from threadkeep.store.spaces import Spaces
from threadkeep.telemetry import origin
from threadkeep.telemetry.calls import Telemetry
from threadkeep.telemetry.metrics import Metrics
from threadkeep.threads.locking import Locks
from threadkeep.tools import tally
from threadkeep.tools.stats import ToolStats
from threadkeep.usage.billing import Billing
from threadkeep.webhooks.outbox import Outbox
from threadkeep.worker.chores import Chore
from threadkeep.worker.cron_firing import CronFiring
from threadkeep.worker.parts import WorkerParts
from threadkeep.worker.worker import Worker


@dataclass(frozen=True)
class Wiring:
    service: Service
    worker: Callable[[Lease], Worker]
    chores: dict[str, Chore]
    """The timed work that every worker does, by name."""
    feed: Feed
    apply_project_file: Callable[[], Awaitable[None]]
    """Brings what is stored in line with the file, before the process serves."""
    telemetry: Telemetry


def wire_up(
    settings: Settings,
    project: Project,
    loaded: LoadedProject,
    db: Database,
    hub: Hub,
    queue: Queue,
    journal: Journal,
) -> Wiring:
    """It starts nothing, and makes no query."""
    feed, authorizer, metrics = Feed(hub), Authorizer(loaded.auth), Metrics()
    serde, thread_ttl, store_ttl = project.checkpointer.serde, project.checkpointer.ttl, project.store.ttl
    spaces = Spaces(
        db,
        store_ttl or StoreTtl(),
        loaded.index,
        by_user=loaded.splits_store,
    )
    directory, savers = Directory(loaded.graphs, spaces.of), Savers(db, serde)
    locks = Locks(db, hub, feed, journal)
    outbox = Outbox(db, queue, project.webhooks, project.http.disable_webhooks)
    notices = Notices(db, outbox, project.approvals.notify, origin.api_url.get())
    approvals = Approvals(outbox, notices, project.approvals)
    dispatcher = Dispatcher(db, queue, locks, approvals)
    runs = Runs(db, locks, dispatcher, approvals, outbox)
    limits = project.auth.limits if project.auth else UserLimits()
    admission = Admission(
        runs, directory, savers, settings.max_waiting_runs, limits.active_runs, limits.spend
    )
    retention = Retention(runs, savers, settings.event_retention, (thread_ttl or ThreadTtl()).sweep_limit)
    tool_stats = ToolStats(db, settings.tool_stats_retention)

    access = ThreadAccess(db, authorizer, locks, directory, thread_ttl)
    state = StateService(access, directory, savers, runs)
    threads = ThreadService(db, access, state, runs, retention)
    secrets, revives_any_class = configured_secrets(settings, project), serde.allowed_msgpack_modules is True
    transfer = TransferService(access, approvals, directory, savers, secrets, revives_any_class)
    assistants = AssistantService(db, authorizer, directory, threads)
    answers = AnswerService(access, approvals, admission, project.approvals.require_interrupt_id)
    run_service = RunService(db, feed, access, assistants, answers, admission, runs)
    crons = CronService(db, access, assistants, run_service, outbox, project.auth)
    inbox = InboxService(db, authorizer, LeadUps(threads, state))
    store = StoreService(authorizer, spaces)
    operations = OperationsService(db, loaded.supervisor, tool_stats, metrics)
    usage, tasks = UsageService(db), TaskService(db, access, run_service, Pushes(db, hub, outbox))
    service = Service(
        threads, state, transfer, run_service, inbox, assistants, crons, store, operations, usage, tasks
    )

    telemetry = Telemetry(metrics, None, settings.log_contents, tool_stats.count)
    billing = Billing(db, metrics, project.prices, limits.spend)

    def worker(lease: Lease) -> Worker:
        parts = WorkerParts(settings, journal, savers, directory, runs, feed, telemetry, billing)
        made = Worker(parts, hub, lease)
        dispatcher.local = made
        return made

    async def apply_project_file() -> None:
        await tighten_waiting_approvals(db, directory)
        await crons.note_key_holders()

    def seconds(ttl: StoreTtl | ThreadTtl | None) -> float:
        return ((ttl and ttl.sweep_interval_minutes) or 0) * 60 or settings.sweep_interval

    chores = {
        "the dispatch of delayed runs": Chore(dispatcher.dispatch_due, every=1),
        "the expiry of approvals": Chore(partial(expire_approvals, admission), every=1),
        "the firing of crons": Chore(CronFiring(db, crons).fire_due, every=1),
        "the push notifications of tasks": Chore(tasks.pushes.queue_changes, every=1),
        "the sweep of events": Chore(retention.sweep_events, every=seconds(thread_ttl)),
        "the sweep of threads": Chore(retention.sweep_threads, every=seconds(thread_ttl)),
        "the sweep of the store": Chore(spaces.sweep, every=seconds(store_ttl)),
        "the sweep of kept decisions": Chore(partial(keeping.sweep, db), every=settings.sweep_interval),
        "the sweep of counted calls": Chore(partial(tally.sweep, db), every=settings.sweep_interval),
        "the storing of tool statistics": Chore(tool_stats.flush, every=5),
    }
    return Wiring(service, worker, chores, feed, apply_project_file, telemetry)
