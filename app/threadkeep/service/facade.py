"""The service, as the protocols see it."""

from dataclasses import dataclass

from threadkeep.service.assistants import AssistantService
from threadkeep.service.crons import CronService
from threadkeep.service.inbox import InboxService
from threadkeep.service.operations import OperationsService
from threadkeep.service.runs import RunService
from threadkeep.service.state import StateService
from threadkeep.service.store import StoreService
from threadkeep.service.tasks import TaskService
from threadkeep.service.threads import ThreadService
from threadkeep.service.transfer import TransferService
from threadkeep.service.usage import UsageService


@dataclass(frozen=True)
class Service:
    threads: ThreadService
    state: StateService
    transfer: TransferService
    runs: RunService
    inbox: InboxService
    assistants: AssistantService
    crons: CronService
    store: StoreService
    operations: OperationsService
    usage: UsageService
    tasks: TaskService
