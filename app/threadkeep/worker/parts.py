"""The parts of the process that executing a run needs."""

from dataclasses import dataclass

from threadkeep.approvals.lifecycle import Approvals
from threadkeep.assistants.directory import Directory
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Database
from threadkeep.events.feed import Feed
from threadkeep.queue.journal import Journal
from threadkeep.runs.lifecycle import Runs
from threadkeep.settings.env import Settings
from threadkeep.telemetry.calls import Telemetry
from threadkeep.threads.locking import Locks


@dataclass(frozen=True)
class Parts:
    settings: Settings
    db: Database
    journal: Journal
    feed: Feed
    savers: Savers
    directory: Directory
    locks: Locks
    approvals: Approvals
    runs: Runs
    telemetry: Telemetry
