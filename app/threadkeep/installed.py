"""Tells the files of Python and of installed libraries from a project's own."""

import sysconfig
from pathlib import Path

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# Debian's Python has the second name.
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})


def is_standard(file: str | Path) -> bool:
    path = Path(file)
    return path.is_relative_to(_STANDARD_LIBRARY) and _LIBRARY_FOLDERS.isdisjoint(path.parts)


def is_installed(file: str | Path) -> bool:
    """As a part of Python, or as a library."""
    path = Path(file)
    return path.is_relative_to(_STANDARD_LIBRARY) or not _LIBRARY_FOLDERS.isdisjoint(path.parts)


def is_the_projects(file: str | Path) -> bool:
    """Threadkeep's files aren't, even where it runs from its source."""
    return not (is_installed(file) or Path(file).is_relative_to(Path(__file__).parent))
