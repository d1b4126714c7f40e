"""The commands and their flags. A command's module is imported only to run it, which keeps --help quick."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn
from uuid import UUID

from threadkeep.errors import StartupError

_ELSEWHERE = {"export": ("thread_files", "export"), "import": ("thread_files", "import_")}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse quotes the arguments that it can't place, and one may be a database's URL."""
        from threadkeep.secrets import HIDDEN, scrubbed

        # All of a URL, since a password that isn't percent-encoded has no clear end.
        super().error(scrubbed(re.sub(r"(?<=://)\S*[^\s']", HIDDEN, message)))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="threadkeep", description="A self-hosted server for threaded LangGraph agents.")
    parser.add_argument("--version", action="version", version=f"threadkeep {version('threadkeep')}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, summary: str, *, reads_project: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if reads_project:
            added.add_argument(
                "--config",
                type=Path,
                metavar="FILE",
                help="the project file (default: threadkeep.yaml, else langgraph.json)",
            )
        return added

    serve = command("serve", "serve a project, or the demo if there is none", reads_project=True)
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", type=int, help="the port to listen on (default: 2024)")
    serve.add_argument(
        "--role",
        choices=["all", "api", "worker"],
        help="answer requests, execute runs, or both (default: all)",
    )
    serve.add_argument("--workers", type=int, metavar="N", help="processes to serve with (default: 1)")

    serve.add_argument("--reload", action="store_true", help="restart when the project's files change")

    init = command("init", "write a small project that runs")
    init.add_argument("folder", nargs="?", type=Path, default=Path(), help="where (default: here)")

    check = command(
        "check", "validate a project, and report on its tools, models and database", reads_project=True
    )
    check.add_argument(
        "--notify", action="store_true", help="send a trial notice to each of approvals.notify"
    )

    chat = command("chat", "talk to an agent on a running server")
    chat.add_argument(
        "agent", nargs="?", help="an agent's or graph's name (default: this project's only one)"
    )
    chat.add_argument("--thread", metavar="ID", help="continue this thread")

    export = command("export", "write a thread of a running server, with its checkpoints, to a file")
    export.add_argument("thread", type=UUID, metavar="THREAD", help="the thread's id")
    export.add_argument("file", type=Path, metavar="FILE")

    import_ = command("import", "make a new thread on a running server from an exported one")
    import_.add_argument("file", type=Path, metavar="FILE")

    for client in (chat, export, import_):
        client.add_argument("--url", help="the server (default: http://127.0.0.1:2024)")
        client.add_argument("--api-key", metavar="KEY", help="default: $THREADKEEP_API_KEY")

    replay = command(
        "replay", "see whether today's agent decides as it did in exported threads", reads_project=True
    )
    replay.add_argument("exports", nargs="+", type=Path, metavar="EXPORT", help="a file, or a folder of them")
    replay.add_argument(
        "--recorded-model", action="store_true", help="give the recorded replies in place of the model's"
    )
    replay.add_argument("--graph", metavar="NAME", help="the agent or graph (default: the recorded one)")

    adopt = command(
        "adopt", "copy in the database of LangGraph's Postgres saver or of Aegra", reads_project=True
    )
    adopt.add_argument("source", metavar="DATABASE_URL", help="the database to copy from, which is only read")
    adopt.add_argument("--graph", metavar="NAME", help="for threads that don't name theirs")
    adopt.add_argument("--dry-run", action="store_true", help="read everything, and write nothing")
    adopt.add_argument("--owner-key", metavar="KEY", help="the metadata key that names a thread's owner")
    adopt.add_argument(
        "--store-owner",
        action="append",
        default=[],
        metavar="PATTERN",
        help="the start of namespaces that name their owner, as in 'memories.{owner}'; may be repeated",
    )
    adopt.add_argument("--owner", metavar="USER", help="the owner of whatever has no other")
    adopt.add_argument(
        "--module",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="a module of the state's classes that has another name here; may be repeated",
    )
    adopt.add_argument(
        "--decrypt", action="store_true", help="decrypt with $LANGGRAPH_AES_KEY, and store unencrypted"
    )

    command("schema", "print the project file's JSON Schema")
    command("migrate", "bring the database's tables up to date", reads_project=True)
    return parser


def main(argv: Sequence[str] | None = None) -> NoReturn:
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help()
        sys.exit(0)
    try:
        module, function = _ELSEWHERE.get(args.command, (args.command, "run"))
        sys.exit(getattr(importlib.import_module(f"threadkeep.cli.{module}"), function)(args))
    except StartupError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
