"""`threadkeep adopt`."""

import gc
import signal
import sys
import time
from argparse import Namespace
from collections import Counter

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from threadkeep.adoption.options import OWNER_LABEL, Options
from threadkeep.adoption.report import AdoptionReport, Fate
from threadkeep.cli.startup import require_hosted, require_project
from threadkeep.cli.terminal import Terminal
from threadkeep.errors import StartupError
from threadkeep.settings.env import read_settings

INCOMPLETE = 3
"""The exit code when something was skipped, differs or is behind."""


def run(args: Namespace) -> int:
    # To libpq it would mean the default database.
    if not args.source.strip():
        raise StartupError("The source's URL is empty. If it comes from a variable, check that it is set.")
    modules = {old: new for old, _, new in (pair.partition("=") for pair in args.module)}
    if not all([*modules, *modules.values()]):
        raise StartupError("Write --module as OLD=NEW, as in __main__=agent.")
    options = Options(
        args.graph, args.owner, args.owner_key, args.store_owner, modules, args.decrypt, args.dry_run
    )
    for pattern in options.store_owners:
        if OWNER_LABEL not in pattern.split("."):
            raise StartupError(
                f"--store-owner needs {OWNER_LABEL} as one label, as in 'memories.{OWNER_LABEL}'."
            )
    project = require_project(args.config)
    require_hosted(project, options.graph)
    settings = read_settings()
    gc.set_threshold(20_000, 10, 10)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # Only now that the environment is complete.
    from threadkeep.process.adopting import adopt

    terminal, started, bars = Terminal(), time.monotonic(), dict[str, TaskID]()
    progress = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        redirect_stdout=sys.stdout.isatty(),
    )

    def show(step: str, done: int, total: int) -> None:
        if step not in bars:
            bars[step] = progress.add_task(step)
            progress.start()
        progress.update(bars[step], completed=done, total=total)

    report = AdoptionReport(terminal.line, show)
    try:
        adopt(settings, project, args.source, options, report)
    except KeyboardInterrupt:
        print("Stopped. Run it again to go on from there.", file=sys.stderr)
        raise
    finally:
        if bars:
            progress.stop()
    for line in _summary(report, options, time.monotonic() - started):
        terminal.line(line)
    return 0 if report.is_complete else INCOMPLETE


def _summary(report: AdoptionReport, options: Options, seconds: float) -> list[str]:
    def listed(counts: Counter[Fate]) -> str:
        return ", ".join(f"{number:,} {fate}" for fate, number in counts.most_common())

    lines = ["A dry run: nothing was written. A real one would give:"] if options.dry_run else []
    lines += [f"{kind.capitalize()}s: {listed(counts)}." for kind, counts in report.counts.items()]
    if not report.counts:
        lines.append("The source is empty.")
    if report.questions:
        lines.append(f"Interrupts put in the inbox: {report.questions:,}.")
    if report.compared:
        lines.append(f"Compared with the source: {listed(report.compared)}.")
    lines += [f"Note ({times:,}x): {text}" for text, times in report.notes.items()]
    return [*lines, f"It took {seconds:,.1f} s."]
