"""Puts a meter on each attempt, and a gate in front of it where the project has a cap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from threadkeep.db.pool import Database
from threadkeep.db.rows import Sink
from threadkeep.errors import ThreadkeepError
from threadkeep.settings.access import SpendLimit
from threadkeep.settings.prices import Price
from threadkeep.telemetry.metrics import Metrics
from threadkeep.usage.cap import SpendGate, current_gate
from threadkeep.usage.meter import Account, Meter, current_meter
from threadkeep.usage.prices import PriceList


@dataclass(frozen=True)
class Billing:
    db: Database
    metrics: Metrics
    prices: Mapping[str, Price]
    limit: SpendLimit | None

    def meter(self, account: Account, sink: Sink) -> Meter:
        return Meter(account, PriceList(self.prices), self.db, sink, self.metrics, self.limit is not None)

    async def begin(
        self, meter: Meter, graph_prices: Mapping[str, Price], stop: Callable[[ThreadkeepError], None]
    ) -> None:
        """Call it in the run's own context, before any of the project's code."""
        meter.prices = PriceList({**self.prices, **graph_prices})
        current_meter.set(meter)
        current_gate.set(None)
        if self.limit is not None and meter.account.spender is not None:
            await SpendGate(self.limit, meter.account.spender, meter, stop).open()
