"""What this process counts. No label takes its value from a caller or a model without a bound."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_LONGEST_LABEL = 128

GUARDS = (
    *("max_steps", "token_budget", "usd_budget", "time_budget", "repeated_call"),
    *("max_tokens", "empty_replies", "invalid_output", "malformed_call"),
    *("context_overflow", "model_retry", "model_fallback", "model_refused", "content_left_out"),
    *("unknown_tool", "refused", "withdrawn", "not_run", "timed_out", "bad_output", "unknown"),
)


class Names:
    """Lets the first few names through. A factory may make tools, or pick models, from a caller's input."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._seen: set[str] = set()

    def label(self, name: str) -> str:
        if name not in self._seen:
            if len(self._seen) >= self._most or len(name) > _LONGEST_LABEL or not name.isprintable():
                return "(other)"
            self._seen.add(name)
        return name


@dataclass(frozen=True)
class _Readings:
    metrics: Iterable[Metric]

    def collect(self) -> Iterator[Metric]:
        return iter(self.metrics)


class Metrics:
    def __init__(self) -> None:
        # They would double the number of series.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.tool_names = Names(500)
        self.model_names = Names(50)

        count, timed = self._counter, self._histogram
        self.requests = count("http_requests", "Requests answered.", "method", "route", "status")
        self.request_seconds = timed("http_response", "Time to a response's headers.", "method", "route")
        self.runs = count("runs", "Runs executed to their end here. A pause is a success.", "graph", "status")
        self.run_seconds = timed("run", "Time that a run's last attempt took.", "graph")
        self.active_runs = Gauge("threadkeep_runs_active", "Runs executing here.", registry=self._registry)
        self.queue_wait = timed("queue_wait", "Time from when a run was due to its start.")
        self.model_calls = count("model_calls", "Model calls that ended.", "model", "outcome")
        self.model_seconds = timed("model_call", "Time that a model call took.", "model")
        self.first_token = timed("first_token", "Time from a model call's start to its first chunk.", "model")
        self.tokens = count("tokens", "Tokens, as the provider reported them.", "model", "direction")
        self.usd = count("cost_usd", "What model calls cost, where the price is known.", "graph", "model")
        self.unpriced_calls = count("unpriced_calls", "Model calls whose price is unknown.", "graph", "model")
        self.tool_calls = count("tool_calls", "Tool calls that were answered.", "tool", "outcome")
        self.tool_seconds = timed("tool_call", "Time that a tool took, retries included.", "tool")
        self.tool_wait = timed("tool_wait", "Time that a call waited under its tool's concurrency.", "tool")
        self.guard_trips = count("guard_trips", "Times that a guard stepped in.", "guard")
        for guard in GUARDS:
            # From zero, or `increase()` would miss the first trip.
            self.guard_trips.labels(guard)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"threadkeep_{name}", meaning, labels, registry=self._registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(
            f"threadkeep_{name}_seconds", meaning, labels, buckets=_SECONDS, registry=self._registry
        )

    def render(self, readings: Iterable[Metric]) -> bytes:
        """Prometheus's text format. `readings` were taken for this scrape."""
        return generate_latest(self._registry) + generate_latest(_Readings(readings))
