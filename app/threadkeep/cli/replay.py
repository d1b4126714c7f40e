"""`threadkeep replay`: reads the exports, and prints what their replay finds."""

import os
import sys
import traceback
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from threadkeep.cli.startup import require_hosted, require_project
from threadkeep.cli.terminal import Terminal, counted, harmless
from threadkeep.cli.thread_files import read_document
from threadkeep.errors import Invalid, StartupError
from threadkeep.secrets import configured_secrets, hide_in_this_process, scrubbed
from threadkeep.settings.env import read_settings
from threadkeep.settings.offline import model_key_names
from threadkeep.settings.project import Project
from threadkeep.telemetry.logs import configure_logs

if TYPE_CHECKING:
    from threadkeep.replay.comparison import Finding
    from threadkeep.replay.exports import Export
    from threadkeep.replay.thread_replay import ThreadResult

_SAME, _DIFFERS, _NOT_JUDGED = 0, 1, 2
_VERDICTS = {
    _SAME: ("same", "green"),
    _DIFFERS: ("differs", "bold red"),
    _NOT_JUDGED: ("error", "bold yellow"),
}
_VERDICT_OF = {"note": _SAME, "difference": _DIFFERS, "error": _NOT_JUDGED}
# A replay uses none of these sections, so CI needs none of their secrets.
_UNUSED = ("auth", "approvals", "webhooks")
_LONGEST_TITLE = 70
_LONGEST_VALUE = 300


def run(args: Namespace) -> int:
    # Exit code 1 means that the agent differs, so no failure may end in it.
    try:
        return _replay(args)
    except StartupError as error:
        print(harmless(str(error)), file=sys.stderr)
    except Exception:
        print(harmless(scrubbed(traceback.format_exc())), file=sys.stderr)
    return _NOT_JUDGED


def _replay(args: Namespace) -> int:
    project = require_project(args.config, needs_model_keys=not args.recorded_model, without=_UNUSED)
    require_hosted(project, args.graph)
    settings, printer = read_settings(), _Printer()
    hide_in_this_process(configured_secrets(settings, project))
    configure_logs(settings.log_level if "log_level" in settings.model_fields_set else "critical")
    for name in model_key_names() if args.recorded_model else ():
        os.environ[name] = os.environ.get(name) or "unused-in-a-replay"

    # Only now: the environment is complete.
    from threadkeep.replay.session import replay

    if exports := _read(_files(args.exports), project, args.graph, printer):
        printer.begin(recorded_model=args.recorded_model)
        replay(settings, project, exports, printer.thread, recorded_model=args.recorded_model)
    return printer.end()


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = _json_files_in(path) if path.is_dir() else [path]
        if not found:
            raise StartupError(f"{path} has no .json files. Write some with `threadkeep export`.")
        yield from found


def _json_files_in(folder: Path) -> list[Path]:
    """Without hidden ones, which editors and macOS leave beside an export."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() == ".json" and not file.is_dir()
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def _read(files: Iterator[Path], project: Project, graph: str | None, printer: "_Printer") -> list["Export"]:
    """A file that can't be replayed is reported, and doesn't keep the others from it."""
    from threadkeep.replay.exports import Export
    from threadkeep.threads.archive import unsealed

    hosted = project.hosted_names
    by_thread: dict[object, Export] = {}
    for file in dict.fromkeys(files):
        try:
            export = Export(file, unsealed(read_document(file)), project, graph)
        except (StartupError, Invalid) as error:
            printer.unreadable(file, str(error))
            continue
        if export.graph not in hosted:
            ran_on = (
                f'ran on "{export.graph}", which this project lacks' if export.graph else "names no graph"
            )
            printer.unreadable(file, f"The thread {ran_on}. Name one with --graph: {', '.join(hosted)}.")
            continue
        earlier = by_thread.setdefault(export.archive.thread.thread_id, export)
        if earlier is not export:
            older, newer = sorted([export, earlier], key=lambda one: one.archive.thread.checkpoint_id or "")
            by_thread[export.archive.thread.thread_id] = newer
            printer.left_out(older.file, f"{newer.file} has the same thread, as far or further on.")
    return list(by_thread.values())


class _Printer:
    def __init__(self) -> None:
        self._terminal = Terminal()
        self._verdicts = Counter[int]()
        self._turns = 0

    def begin(self, *, recorded_model: bool) -> None:
        model = "Recorded replies stand in for the model." if recorded_model else "The model is called."
        self._terminal.line(f"No tool runs: calls are answered from the record. {model}")
        self._terminal.line("A graph's other code does run, with whatever it reaches.\n")

    def unreadable(self, file: Path, why: str) -> None:
        self._heading(_NOT_JUDGED, str(file))
        self._line(1, why)

    def left_out(self, file: Path, why: str) -> None:
        self._terminal.line(f"{'skipped':9}{file}: {why}")

    def thread(self, result: "ThreadResult") -> None:
        if result.error:
            self.unreadable(result.file, result.error)
            return
        kinds = [_VERDICT_OF[finding.kind] for turn in result.turns for finding in turn.findings]
        self._turns += len(result.turns)
        about = f"{result.about}, {counted(len(result.turns), 'turn')}"
        self._heading(max(kinds, default=_SAME), f"{result.file}: {about}")
        for turn in result.turns:
            if turn.findings:
                self._line(1, f"turn {turn.number}: {_shortened(turn.title, _LONGEST_TITLE)}")
            for finding in turn.findings:
                self._finding(finding)

    def end(self) -> int:
        counts = self._verdicts
        threads = f"{counted(counts.total(), 'thread')}, {counted(self._turns, 'turn')}"
        self._terminal.line(
            f"\n{threads}: {counts[_SAME]} same, {counts[_DIFFERS]} different, "
            f"{counts[_NOT_JUDGED]} not judged."
        )
        return max(counts, default=_NOT_JUDGED)

    def _heading(self, verdict: int, text: str) -> None:
        self._verdicts[verdict] += 1
        label, style = _VERDICTS[verdict]
        self._terminal.write(f"{label:9}", style)
        self._terminal.write(f"{text}\n")

    def _finding(self, finding: "Finding") -> None:
        label = {"note": "note", "difference": "differs", "error": "error"}[finding.kind]
        style = "dim" if finding.kind == "note" else None
        self._line(2, f"{label}: {_shortened(finding.text, 2 * _LONGEST_VALUE)}", style)
        pairs = zip_longest(finding.was or "", finding.now or "")
        shared = next((n for n, (was, now) in enumerate(pairs) if was != now), 0)
        # Two long values are shown from where they part.
        start = shared - 40 if shared > _LONGEST_VALUE - 80 else 0
        for name, value in (("was", finding.was), ("now", finding.now)):
            if value is not None:
                self._line(
                    3, f"{name}: {'...' if start else ''}{_shortened(value[start:], _LONGEST_VALUE)}", style
                )

    def _line(self, depth: int, text: str, style: str | None = None) -> None:
        # On one line, so that no text of a model's can pass for a verdict.
        self._terminal.line(f"{' ' * (7 + 2 * depth)}{' '.join(text.splitlines())}", style)


def _shortened(text: str, longest: int) -> str:
    text = scrubbed(text)
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
