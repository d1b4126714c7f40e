"""What a part is given, and what it finds."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.report import number

PROJECTS = Path(__file__).parent / "projects"


@dataclass(frozen=True)
class Sizes:
    thread_turns: int
    stored_threads: int
    """Each has ten events, and there is a waiting run and a pending approval for every ten threads."""
    samples: int
    streams: int
    idle_seconds: int
    total_turns: int
    rounds: int


FULL = Sizes(2000, 100_000, samples=100, streams=2000, idle_seconds=20, total_turns=20_000, rounds=3)
QUICK = Sizes(100, 2000, samples=5, streams=50, idle_seconds=2, total_turns=200, rounds=1)


@dataclass(frozen=True)
class Finding:
    label: str
    value: float
    at_most: float | None = None
    above: float | None = None
    detail: str = ""

    def row(self) -> list[str]:
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:g}", self.value <= self.at_most
        elif self.above is not None:
            target, met = f"> {self.above:g}", self.value > self.above
        else:
            return [self.label, number(self.value), "", "", self.detail]
        return [self.label, number(self.value), target, "met" if met else "**missed**", self.detail]
