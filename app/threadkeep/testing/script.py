"""One test's script: the replies and crashes that it has planned, and what its server has done."""

import threading
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from threadkeep.testing.completions import Body, ScriptedCall

Step = str | int | ScriptedCall | list[str | ScriptedCall]
Moment = tuple[Literal["before", "after"], str]
"""Of the tool with this name."""


@dataclass
class PlaybackScript:
    steps: deque[Step] = field(default_factory=deque)
    crashes: list[Moment | Callable[[], object]] = field(default_factory=list)
    requests: list[Body] = field(default_factory=list)
    effects: list[tuple[str, Body]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Kept here because the project's code may catch the error that it gets."""
    refused_hosts: set[str] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def next_step(self, request: Body) -> Step | None:
        with self._lock:
            self.requests.append(request)
            if self.steps:
                return self.steps.popleft()
            last = request["messages"][-1] if request["messages"] else {}
            self.faults.append(
                f"The script has no reply for the model's request {len(self.requests)}, which ends with "
                f"this {last.get('role')} message: {last.get('content')!r:.300}. "
                "Add one with threadkeep.script()."
            )
            return None

    def crashes_at(self, moment: Moment, args: Body) -> bool:
        """Notes that a tool has got this far. True if the server is to die here."""
        with self._lock:
            if moment in self.crashes:
                self.crashes.remove(moment)
                return True
            if moment[0] == "before":
                self.effects.append((moment[1], args))
            return False

    def is_crash_due(self) -> bool:
        due = next((one for one in list(self.crashes) if callable(one) and one()), None)
        if due is not None:
            self.crashes.remove(due)
        return due is not None

    def about_hosts(self) -> str:
        if not (hosts := ",".join(sorted(self.refused_hosts))):
            return ""
        return (
            f"The project tried to reach {hosts}, and was refused. To let a host through: "
            'threadkeep.serve(env={"NO_PROXY": "the.host"}).'
        )

    def require_no_faults(self) -> None:
        __tracebackhide__ = True
        if self.faults:
            faults, self.faults = self.faults, []
            raise AssertionError("\n".join(faults))

    def require_played_out(self) -> None:
        __tracebackhide__ = True
        if self.steps:
            self.faults.append(f"The model was never asked for these scripted replies: {list(self.steps)}")
        for crash in self.crashes:
            why = "its condition never held" if callable(crash) else f'no tool called "{crash[1]}" ran'
            self.faults.append(f"A planned crash never came, since {why}.")
        self.require_no_faults()
        if self.refused_hosts:
            warnings.warn(self.about_hosts(), stacklevel=1)
