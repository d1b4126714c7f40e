"""What an attempt needs from its process."""

from dataclasses import dataclass

from threadkeep.assistants.directory import Directory
from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Database
from threadkeep.events.feed import Feed
from threadkeep.queue.journal import Journal
from threadkeep.runs.lifecycle import Runs
from threadkeep.runs.locking import Locks
from threadkeep.settings.env import Settings
from threadkeep.store.spaces import Spaces
from threadkeep.telemetry.calls import Telemetry


@dataclass(frozen=True)
class Parts:
    settings: Settings
    db: Database
    journal: Journal
    feed: Feed
    checkpoints: Savers
    spaces: Spaces
    directory: Directory
    locks: Locks
    runs: Runs
    telemetry: Telemetry
