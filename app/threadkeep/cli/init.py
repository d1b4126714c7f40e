"""`threadkeep init`."""

import shlex
from argparse import Namespace
from pathlib import Path

from threadkeep.errors import StartupError
from threadkeep.settings.loader import PROJECT_FILES

_TEMPLATE = Path(__file__).with_name("template")
_FILES = ("threadkeep.yaml", "tools.py")
_PRIVATE = (".env", ".threadkeep/")


def run(args: Namespace) -> int:
    folder: Path = args.folder
    # A langgraph.json counts too: a new threadkeep.yaml would hide it from `serve`.
    for name in (*PROJECT_FILES, *_FILES):
        if (folder / name).exists():
            raise StartupError(f"{folder / name} exists already. Name a new folder: threadkeep init FOLDER")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes((_TEMPLATE / name).read_bytes())
        _keep_out_of_git(folder / ".gitignore")
    except OSError as error:
        raise StartupError(f"Can't write {error.filename}: {error.strerror}") from None

    print(f"Wrote {' and '.join(str(folder / name) for name in _FILES)}. Next:\n")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    print("  threadkeep serve --reload\n  threadkeep chat    # in another terminal")
    return 0


def _keep_out_of_git(gitignore: Path) -> None:
    present = gitignore.read_bytes() if gitignore.exists() else b""
    missing = [f"{entry}\n".encode() for entry in _PRIVATE if entry.encode() not in present.splitlines()]
    with gitignore.open("ab") as file:
        file.writelines([b"\n", *missing] if missing and present and not present.endswith(b"\n") else missing)
