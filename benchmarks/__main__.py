"""The commands and their flags."""

import argparse
import resource
import signal
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from benchmarks.compare.command import compare, show
from benchmarks.report import RESULTS
from benchmarks.scale.command import PARTS, scale
from benchmarks.yardstick.measure import WORKLOADS
from threadkeep.errors import StartupError

_OPEN_FILES = 8192


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(unknown)}. Use {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description="Measure Threadkeep on loopback. Paths are relative to the repository.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    comparing = commands.add_parser("compare", help="speed beside the floor and the peers")
    comparing.add_argument("--peers", action="store_true", help="add Aegra and `langgraph dev`")
    comparing.add_argument("--rounds", type=_count, default=5, metavar="N", help="default: 5")
    comparing.add_argument(
        "--peer-rounds", type=_count, default=1, metavar="N", help="rounds that the peers join (default: 1)"
    )
    showing = commands.add_parser("show", help="the tables and chart of a saved comparison")
    scaling = commands.add_parser("scale", help="storage, memory and cost as the server fills up")
    scaling.add_argument("--quick", action="store_true", help="small sizes, only to see that it runs")

    for command, names in ((comparing, WORKLOADS), (scaling, PARTS)):
        listed = f"some of {', '.join(names)}"
        command.add_argument("--only", type=_some_of(names), default=list(names), metavar="A,B", help=listed)
    for command in (comparing, showing):
        command.add_argument("--chart", type=Path, metavar="FILE", help="the SVG (default: beside the JSON)")
    for command, run, name in (
        (comparing, compare, "compare.json"),
        (showing, show, "compare.json"),
        (scaling, scale, "scale.json"),
    ):
        where = f"default: benchmarks/results/{name}"
        command.add_argument("--json", type=Path, default=RESULTS / name, metavar="FILE", help=where)
        command.set_defaults(run=run)
    return parser


def main() -> int:
    args = _parser().parse_args()
    # Every stream is a socket at both ends, and the servers inherit this limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
    # The servers are in sessions of their own, so only our unwinding stops them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(args.run(args))
    except StartupError as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
