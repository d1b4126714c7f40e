"""`threadkeep init`."""

import shlex
from argparse import Namespace
from pathlib import Path

from threadkeep.cli.init_existing import project_file_for
from threadkeep.errors import StartupError
from threadkeep.settings.loader import PROJECT_FILES

_TEMPLATE = Path(__file__).with_name("template")
_FILES = ("threadkeep.yaml", "tools.py")
_PRIVATE = (".env", ".threadkeep/")


def run(args: Namespace) -> int:
    folder: Path = args.folder
    base = folder / "langgraph.json"
    extends = base.exists()
    written = [folder / name for name in (_FILES[:1] if extends else _FILES)]
    for path in [*(folder / name for name in PROJECT_FILES), *written]:
        if path != base and path.exists():
            raise StartupError(f"{path} exists already. Name a new folder: threadkeep init FOLDER")
    try:
        if extends:
            # Absolute first, since the project's code may change the working folder as it is imported.
            written[0].absolute().write_text(project_file_for(base), "utf-8")
        else:
            folder.mkdir(parents=True, exist_ok=True)
            for path in written:
                path.write_bytes((_TEMPLATE / path.name).read_bytes())
            _keep_out_of_git(folder / ".gitignore")
    except OSError as error:
        raise StartupError(f"Can't write {error.filename}: {error.strerror}") from None

    print(f"Wrote {' and '.join(map(str, written))}. Next:\n")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    if extends:
        print("  threadkeep check\n  threadkeep serve    # writes to .threadkeep/, so have git ignore that")
    else:
        print("  threadkeep serve --reload\n  threadkeep chat    # in another terminal")
    return 0


def _keep_out_of_git(gitignore: Path) -> None:
    present = gitignore.read_bytes() if gitignore.exists() else b""
    missing = [f"{entry}\n".encode() for entry in _PRIVATE if entry.encode() not in present.splitlines()]
    with gitignore.open("ab") as file:
        file.writelines([b"\n", *missing] if missing and present and not present.endswith(b"\n") else missing)
