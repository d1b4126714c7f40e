"""The loader's command: `python -m moviegraph.load SOURCE`."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from . import embedded
from .formats import Reader
from .records import Dataset, MoviesError
from .sample import synthetic_sample
from .sources import locate

# The project file's paths are relative to its folder, so these are too.
PROJECT = Path(__file__).resolve().parent.parent


def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        with tempfile.TemporaryDirectory() as scratch, Progress(console=Console(stderr=True)) as progress:
            reader = Reader(progress, args.encoding, args.scale)
            file = PROJECT / (os.environ.get("MOVIES_DATABASE") or "data/movies.lbug")
            if not args.neo4j and not args.replace and file.exists():
                raise MoviesError(f"{file} exists. Pass --replace to drop it, with any changes made to it.")
            if args.source == "sample":
                dataset = synthetic_sample()
            else:
                dataset = reader.read(*locate(args.source, Path(scratch), progress))
            _store(dataset, None if args.neo4j else file)
    except (MoviesError, OSError) as error:
        sys.exit(str(error))
    print(f"Loaded {dataset.label} into {'Neo4j' if args.neo4j else file}.")
    for what, count in reader.counts.items():
        print(f"  {what}: {count:,}")


def _store(dataset: Dataset, file: Path | None) -> None:
    if file is None:
        # Its driver is slow to import.
        from . import neo4j_store

        neo4j_store.load(dataset)
    else:
        with embedded.sole_use(file):
            embedded.build(file, dataset)


def _encoding(name: str) -> str:
    try:
        "x".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name} is not an encoding. Try latin-1 or utf-16.") from None
    return name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m moviegraph.load", description="Load MovieTweetings or MovieLens ratings."
    )
    parser.add_argument("source", help='a folder, a zip file, a URL of either, or "sample"')
    parser.add_argument("--encoding", type=_encoding, help="the files' encoding, if it isn't UTF-8")
    parser.add_argument("--scale", type=int, choices=[5, 10], help="the highest rating in the files")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--replace", action="store_true", help="drop the existing LadybugDB database")
    target.add_argument("--neo4j", action="store_true", help="merge into the database at NEO4J_URI")
    return parser


if __name__ == "__main__":
    main()
