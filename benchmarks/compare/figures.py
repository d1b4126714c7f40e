"""The figures that are compared, their marks, and the samples taken of them."""

import statistics
from dataclasses import dataclass, field

from benchmarks.yardstick.measure import Figures

FLOOR = "floor"
OURS = "Threadkeep"


@dataclass(frozen=True)
class Figure:
    key: str
    label: str
    higher_is_better: bool
    must: float
    """As a ratio to the floor, like `aim`."""
    aim: float

    def reaches(self, ratio: float, mark: float) -> bool:
        return ratio >= mark if self.higher_is_better else ratio <= mark


FIGURES = (
    Figure("tool_turns_per_s", "tool turns / s", True, must=1.3, aim=1.6),
    Figure("approvals_per_s", "approvals / s", True, must=1.15, aim=1.5),
    Figure("tokens_per_s", "tokens / s", True, must=1.15, aim=1.15),
    Figure("first_token_ms", "first token, ms", False, must=1.7, aim=1.3),
    Figure("crowd_p99_s", "p99 of 300 users on a 2 s model, s", False, must=1.2, aim=1.1),
    Figure("turn_200_ms", "turn 200 of one thread, ms", False, must=1.0, aim=0.5),
    Figure("database_cpu_ms", "database CPU per tool turn, ms", False, must=1.3, aim=1.0),
)

COSTS = {
    "server_cpu_ms": "server CPU, ms",
    "database_cpu_ms": "database CPU (with Redis, if any), ms",
    "wal_bytes": "WAL, bytes",
    "commits": "commits that write",
    "stored_bytes": "growth of the database, bytes",
}


@dataclass
class Results:
    conditions: dict[str, str]
    rounds: dict[str, list[Figures]] = field(default_factory=dict)
    """By server."""
    failures: list[str] = field(default_factory=list)

    def samples(self, server: str, key: str) -> list[float]:
        return [figures[key] for figures in self.rounds[server] if key in figures]

    def median(self, server: str, key: str) -> float | None:
        samples = self.samples(server, key)
        return statistics.median(samples) if samples else None

    def ratio(self, server: str, key: str) -> float | None:
        """Of the server's median to the floor's."""
        theirs, floors = self.median(server, key), self.median(FLOOR, key)
        return theirs / floors if theirs and floors else None

    def measured(self) -> list[Figure]:
        return [figure for figure in FIGURES if self.samples(FLOOR, figure.key)]
