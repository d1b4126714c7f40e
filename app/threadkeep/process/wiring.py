"""Builds a process's parts on its database, and connects them."""

from functools import partial

from opentelemetry.trace import Tracer

from threadkeep.approvals.lifecycle import Approvals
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
from threadkeep.runs.expiry import Expiry
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.retention import Retention
from threadkeep.secrets import configured_secrets
from threadkeep.service.answers import AnswerService
from threadkeep.service.assistants import AssistantService
from threadkeep.service.crons import CronService
from threadkeep.service.facade import Service
from threadkeep.service.operations import Health, OperationsService
from threadkeep.service.runs import RunService
from threadkeep.service.state import StateService
from threadkeep.service.store import StoreService
from threadkeep.service.thread_access import ThreadAccess
from threadkeep.service.threads import ThreadService
from threadkeep.service.transfer import TransferService
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project, StoreTtl, ThreadTtl
from threadkeep.store.spaces import Spaces
from threadkeep.telemetry.calls import Telemetry
from threadkeep.telemetry.metrics import Metrics
from threadkeep.threads.locking import Locks
from threadkeep.tools.stats import ToolStats
from threadkeep.webhooks.outbox import Outbox
from threadkeep.worker.chores import Chore
from threadkeep.worker.cron_firing import fire_due
from threadkeep.worker.parts import Parts
from threadkeep.worker.worker import Worker


class Wiring:
    """It starts nothing, and makes no query."""

    def __init__(
        self,
        settings: Settings,
        project: Project,
        loaded: LoadedProject,
        db: Database,
        hub: Hub,
        queue: Queue,
        health: Health,
    ) -> None:
        self.settings, self.project, self.db, self.hub, self.queue = settings, project, db, hub, queue
        self.feed = Feed(hub)
        self.savers = Savers(db, project.checkpointer.serde)
        self.authorizer = Authorizer(loaded.auth)
        by_user = not self.authorizer.has_handler_for("store")
        self.spaces = Spaces(db, project.store.ttl or StoreTtl(), loaded.index, by_user=by_user)
        self.directory = Directory(loaded.graphs, self.spaces.of)
        self.outbox = Outbox(db, queue, project.webhooks)
        self.locks = Locks(db, hub, self.feed)
        self.approvals = Approvals(self.outbox, project.approvals.expires_after)
        self.dispatcher = Dispatcher(db, queue, self.locks, self.approvals)
        self.runs = Runs(db, self.locks, self.dispatcher, self.approvals, self.outbox)
        per_user = project.auth.limits.active_runs if project.auth else None
        self.admission = Admission(
            self.runs,
            self.dispatcher,
            self.approvals,
            self.directory,
            self.savers,
            settings.max_waiting_runs,
            per_user,
        )
        at_once = (project.checkpointer.ttl or ThreadTtl()).sweep_limit
        self.retention = Retention(db, self.locks, self.runs, self.savers, settings.event_retention, at_once)
        self.tool_stats = ToolStats(db, settings.tool_stats_retention)
        self.service = self._service(
            OperationsService(db, health, loaded.supervisor, self.tool_stats, Metrics())
        )

    def _service(self, operations: OperationsService) -> Service:
        db, project, directory = self.db, self.project, self.directory
        access = ThreadAccess(db, self.authorizer, self.locks, directory, project.checkpointer.ttl)
        state = StateService(access, directory, self.savers, self.runs)
        threads = ThreadService(db, access, state, self.runs, self.retention)
        secrets, revives_any = (
            configured_secrets(self.settings, project),
            project.checkpointer.serde.allowed_msgpack_modules is True,
        )
        transfer = TransferService(access, self.approvals, directory, self.savers, secrets, revives_any)
        assistants = AssistantService(db, self.authorizer, directory, threads)
        answers = AnswerService(
            db, access, self.approvals, self.admission, project.approvals.require_interrupt_id
        )
        runs = RunService(db, self.feed, access, assistants, answers, self.admission, self.runs, self.outbox)
        crons = CronService(db, access, assistants, runs, self.outbox)
        store = StoreService(self.authorizer, self.spaces)
        return Service(threads, state, transfer, runs, answers, assistants, crons, store, operations)

    def worker(self, journal: Journal, lease: Lease, tracer: Tracer | None) -> Worker:
        settings = self.settings
        telemetry = Telemetry(
            self.service.operations.metrics, tracer, settings.log_contents, self.tool_stats.count
        )
        parts = Parts(
            settings,
            self.db,
            journal,
            self.feed,
            self.savers,
            self.directory,
            self.locks,
            self.approvals,
            self.runs,
            telemetry,
        )
        worker = self.dispatcher.local = Worker(
            parts, self.hub, self.queue, lease, self.dispatcher, self.outbox
        )
        return worker

    def chores(self) -> dict[str, Chore]:
        """The timed work that every worker does, by name."""

        def seconds(ttl: StoreTtl | ThreadTtl | None) -> float:
            return (
                ttl.sweep_interval_minutes * 60
                if ttl and ttl.sweep_interval_minutes
                else self.settings.sweep_interval
            )

        return {
            "the dispatch of delayed runs": Chore(self.dispatcher.dispatch_due, every=1),
            "the expiry of approvals": Chore(
                Expiry(self.db, self.locks, self.approvals, self.admission).sweep, every=1
            ),
            "the firing of crons": Chore(partial(fire_due, self.db, self.service.crons), every=1),
            "the sweep of threads": Chore(self.retention.sweep, every=seconds(self.project.checkpointer.ttl)),
            "the sweep of the store": Chore(self.spaces.sweep, every=seconds(self.project.store.ttl)),
            "the storing of tool statistics": Chore(self.tool_stats.flush, every=5),
        }
