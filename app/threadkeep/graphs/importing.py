"""Importing the objects that a project file names."""

import ast
import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import pkgutil
import sys
import tomllib
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from threadkeep.errors import did_you_mean
from threadkeep.installed import is_the_projects
from threadkeep.secrets import described
from threadkeep.settings.document import Location, shown
from threadkeep.settings.project import Project


def prepare_imports(project: Project) -> None:
    """Make the project's folder and its local dependencies importable, as installing them would.

    The folders that the project names go before the libraries, and those that we guess go after them.
    """
    roots = _roots(project)
    libraries = [entry for entry in sys.path if entry not in map(str, roots)]
    guessed = [
        root for root, is_named in roots.items() if not is_named and not _is_installed(root, libraries)
    ]
    first = [str(root) for root in roots if root not in guessed]
    # One that is on the path already was put there on purpose, and keeps its place.
    last = [root for root in guessed if str(root) not in sys.path]
    for name, library in [pair for root in last for pair in _namesakes(root, libraries).items()]:
        # A namespace package, such as `google`, loses to a module anywhere on the path, unless it is loaded.
        if library.origin is None and name in importlib.metadata.packages_distributions():
            sys.modules.setdefault(name, importlib.util.module_from_spec(library))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first), *map(str, last)]
    importlib.invalidate_caches()


def import_roots(project: Project) -> list[Path]:
    return list(_roots(project))


def _roots(project: Project) -> dict[Path, bool]:
    """Each with whether the project names it as a place to import from."""
    roots: dict[Path, bool] = {}
    # A base's folder first, so that its code imports what it would without the file that extends it.
    homes = [file.parent.resolve() for file in reversed(project.files)]
    named = [(project.folder_of(("dependencies",)), entry) for entry in project.dependencies]
    for start, entry in [(homes[0], "."), *named, *((home, ".") for home in homes[1:])]:
        folder = (start / entry).resolve()
        if not folder.is_dir():
            continue
        # A dependency that is itself a package asks for its own name, and not for those of its files.
        is_package = folder not in homes and _is_package(folder)
        roots[folder] = not is_package
        if (folder / "src").is_dir():
            roots.setdefault(folder / "src", False)
        if entry != "." and _is_package(folder):
            roots.setdefault(folder.parent, False)
    return roots


def _namesakes(root: Path, libraries: list[str]) -> dict[str, ModuleSpec]:
    """The libraries that have the name of a module in this folder."""
    names = [module.name for module in pkgutil.iter_modules([str(root)])]
    return {name: spec for name in names if (spec := PathFinder.find_spec(name, libraries))}


def _is_installed(root: Path, libraries: list[str]) -> bool:
    """Whether a `src` folder would shadow only an installed copy of itself, which may be out of date."""
    try:
        name = tomllib.loads((root.parent / "pyproject.toml").read_text("utf-8"))["project"]["name"]
        files = importlib.metadata.distribution(name).files or []
    except (OSError, ValueError, LookupError, ImportError):
        return False
    return _namesakes(root, libraries).keys() <= {file.parts[0].removesuffix(".py") for file in files}


def import_object(spec: str, project: Project, location: Location) -> Any:
    """Import `./file.py:name` or `package.module:name`. Raises ConfigError, pointing at `location`."""
    found: Any = import_module_of(spec, project, location)
    target, _, attribute = spec.rpartition(":")
    for part in attribute.split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            advice = did_you_mean(part, dir(found))
            raise project.error(location, f'{target} has nothing named "{attribute}".{advice}') from None
    return found


def import_module_of(spec: str, project: Project, location: Location) -> ModuleType:
    target, _, attribute = spec.rpartition(":")
    if not target or not all(part.isidentifier() for part in attribute.split(".")):
        raise project.error(location, f'write "{spec}" as ./file.py:name or package.module:name')
    file = None
    if target.endswith(".py") or "/" in target or "\\" in target:
        file = (project.folder_of(location) / target.replace("\\", "/")).resolve()
        if file.suffix != ".py":
            raise project.error(location, f"{target} is not a .py file. Only Python can be hosted.")
        if not file.is_file():
            raise project.error(location, f"there is no file {shown(file)}. Paths start at the project file.")
    try:
        return _import_file(file, project) if file else importlib.import_module(target)
    # SystemExit too: a script that parses its arguments on import would end the server without a word.
    except (Exception, SystemExit) as error:
        raise project.error(location, f"can't import {target}: {describe_failure(error, project)}") from error


def describe_failure(error: BaseException, project: Project) -> str:
    """The cause, and the last line of the project's own code on the way to it."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{shown(Path(error.filename))}:{error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [(Path(frame.filename), frame) for frame in traceback.extract_tb(error.__traceback__)]
    roots = import_roots(project)
    own = [
        f"{shown(path)}:{frame.lineno}: "
        for path, frame in frames
        if is_the_projects(path) and (frame.name == "<module>" or any(map(path.is_relative_to, roots)))
    ]
    cause = f"{own[-1] if own else ''}{described(error)}"
    if isinstance(error, ModuleNotFoundError):
        return f"{cause}. Install it in Threadkeep's environment, or list its folder under dependencies."
    return cause


def _import_file(file: Path, project: Project) -> ModuleType:
    for module in list(sys.modules.values()):
        # getattr() would wake lazy modules, and isinstance() believes objects that only pose as modules.
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        if names.get("__file__") == str(file):
            return module
    # Under the name that the project's own imports use, or its classes would exist twice.
    roots = [root for root in import_roots(project) if file.is_relative_to(root)]
    levels = _levels_imported(file)
    for root in sorted(roots, key=lambda root: (_is_package(root), -len(root.parts))):
        parts = file.relative_to(root).with_suffix("").parts
        if len(parts) > levels and _leads_to(parts, root):
            module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            if module.__file__ and file.samefile(module.__file__):
                return module
    return _import_privately(file, levels, project)


def _import_privately(file: Path, levels: int, project: Project) -> ModuleType:
    """For a file whose name is taken or unusable, or whose relative imports need a package around it."""
    folder = file.parents[min(max(levels, 1), len(file.parents)) - 1]
    # Checkpoints record a class by its module's name, so the name mustn't depend on where the project lies.
    # Nor on whether another file extends the project's.
    relative = Path(os.path.relpath(folder, project.files[-1].parent.resolve())).as_posix()
    package = f"_project_{hashlib.sha256(relative.encode()).hexdigest()[:8]}"
    while package in sys.modules and list(sys.modules[package].__path__) != [str(folder)]:
        package += "_"
    if package not in sys.modules:
        namespace = ModuleSpec(package, None, is_package=True)
        namespace.submodule_search_locations = [str(folder)]
        sys.modules[package] = importlib.util.module_from_spec(namespace)

    name = ".".join([package, *file.parent.relative_to(folder).parts, file.stem.replace(".", "_")])
    spec = importlib.util.spec_from_file_location(name.removesuffix(".__init__"), file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _levels_imported(file: Path) -> int:
    """How many packages must lie around the file for its relative imports to work."""
    nodes = ast.walk(ast.parse(file.read_bytes(), str(file)))
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _leads_to(parts: tuple[str, ...], root: Path) -> bool:
    """Whether importing this dotted name looks in `root`, and not at another module of the same name."""
    if any("." in part for part in parts):
        return False
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:
        return False
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).resolve().parent == root for place in places)
