"""The parts of the process that executing a run needs."""

from dataclasses import dataclass

from threadkeep.assistants.directory import Directory
from threadkeep.checkpoints.savers import Savers
from threadkeep.events.feed import Feed
from threadkeep.queue.journal import Journal
from threadkeep.runs.lifecycle import Runs
from threadkeep.settings.env import Settings
from threadkeep.telemetry.calls import Telemetry
from threadkeep.usage.billing import Billing


@dataclass(frozen=True)
class WorkerParts:
    settings: Settings
    journal: Journal
    savers: Savers
    directory: Directory
    runs: Runs
    feed: Feed
    telemetry: Telemetry
    billing: Billing
