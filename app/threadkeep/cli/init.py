"""`threadkeep init`."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from threadkeep.cli.init_existing import files_for
from threadkeep.errors import StartupError
from threadkeep.settings.loader import PROJECT_FILES

_TEMPLATE = Path(__file__).with_name("template")
_FILES = ("threadkeep.yaml", "tools.py")
_TEST = "test_threadkeep.py"
_PRIVATE = (".env", ".threadkeep/")


def run(args: Namespace) -> int:
    folder: Path = args.folder
    base = folder / "langgraph.json"
    extends = base.exists()
    written = [folder / name for name in (_FILES[:1] if extends else _FILES)]
    for path in [*(folder / name for name in PROJECT_FILES), *written]:
        if path != base and path.exists():
            raise StartupError(f"{path} exists already. Name a new folder: threadkeep init FOLDER")
    test = _place_for_test(folder)
    if os.path.lexists(folder / test):
        print(f"{folder / test} exists already, and is left as it is.")
    else:
        written.append(folder / test)
    try:
        if extends:
            # Absolute first, since the project's code may change the working folder as it is imported.
            for path, text in zip([path.absolute() for path in written], files_for(base), strict=False):
                path.write_text(text, "utf-8")
        else:
            folder.mkdir(parents=True, exist_ok=True)
            for path in written:
                path.write_bytes((_TEMPLATE / path.name).read_bytes())
            _keep_out_of_git(folder / ".gitignore")
    except OSError as error:
        raise StartupError(f"Can't write {error.filename}: {error.strerror}") from None

    print(f"Wrote {', '.join(map(str, written))}. Next:\n")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    print(f"  pytest {test}    # after pip install pytest")
    if extends:
        print("  threadkeep check\n  threadkeep serve")
    else:
        print("  threadkeep serve --reload\n  threadkeep chat    # in another terminal")
    return 0


def _place_for_test(folder: Path) -> Path:
    # A project with a tests/ folder often has pytest look nowhere else.
    is_with_others = (folder / "tests").is_dir() and not os.path.lexists(folder / _TEST)
    return Path("tests", _TEST) if is_with_others else Path(_TEST)


def _keep_out_of_git(gitignore: Path) -> None:
    present = gitignore.read_bytes() if gitignore.exists() else b""
    missing = [f"{entry}\n".encode() for entry in _PRIVATE if entry.encode() not in present.splitlines()]
    with gitignore.open("ab") as file:
        file.writelines([b"\n", *missing] if missing and present and not present.endswith(b"\n") else missing)
