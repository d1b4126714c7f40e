"""Counts what became of each thread, assistant and store item, and tells of those that need a look."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Literal

from threadkeep.secrets import scrubbed

Kind = Literal["thread", "assistant", "store item"]
Fate = Literal[
    "copied",
    "updated",
    "unchanged",
    "changed here",
    "deleted here",
    "expired",
    "skipped",
    "the same",
    "different",
    "changed at the source",
]

_MOST_NOTES = 50


class Skip(Exception):
    """One thread, assistant or item can't come over. The text says why, and what to do."""


class AdoptionReport:
    """It keeps no list of names, which would grow with the database."""

    def __init__(self, say: Callable[[str], None], show: Callable[[str, int, int], None]) -> None:
        """`show` hears what is being done, how many are done, and of how many."""
        self._say = say
        self.show = show
        self.counts: defaultdict[Kind, Counter[Fate]] = defaultdict(Counter)
        self.compared: Counter[Fate] = Counter()
        self.questions = 0
        self.notes: Counter[str] = Counter()

    def skipped(self, kind: Kind, name: str, cause: object) -> None:
        self.counts[kind]["skipped"] += 1
        self.tell("Skipped", kind, name, cause)

    def tell(self, what: str, kind: Kind, name: str, detail: object) -> None:
        self._say(scrubbed(f"{what} {kind} {name[:300]!r}: {' '.join(str(detail)[:600].split())}"))

    def note(self, text: str, times: int = 1) -> None:
        """For the summary, which gives it once, with how often it applies."""
        if times and (text in self.notes or len(self.notes) < _MOST_NOTES):
            self.notes[text] += times

    @property
    def is_complete(self) -> bool:
        skipped = any(counts["skipped"] for counts in self.counts.values())
        return not (skipped or self.compared["different"] or self.compared["changed at the source"])
