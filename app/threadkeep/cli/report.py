"""What `threadkeep check` has found, printed as it goes."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep.cli.terminal import Terminal, counted
from threadkeep.errors import StartupError


class Report:
    def __init__(self) -> None:
        self.faults = 0
        self.warnings = 0
        self._terminal = Terminal()

    def ok(self, text: str) -> None:
        self._show("ok", "green", text)

    def warn(self, text: str) -> None:
        self.warnings += 1
        self._show("warning", "yellow", text)

    def fault(self, text: str) -> None:
        self.faults += 1
        self._show("fault", "bold red", text)

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Report what would stop a start, and go on."""
        try:
            yield
        except StartupError as error:
            self.fault(str(error))

    def sum_up(self) -> None:
        self._terminal.line(f"{counted(self.faults, 'fault')}, {counted(self.warnings, 'warning')}")

    def _show(self, label: str, style: str, text: str) -> None:
        self._terminal.write(f"{label:8}", style)
        self._terminal.write(text.replace("\n", "\n" + " " * 8) + "\n")
