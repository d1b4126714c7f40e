"""`extends`: reads a project file together with the files that it builds on, and merges them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from threadkeep.errors import ConfigError, did_you_mean
from threadkeep.settings.document import Location, Source, read_document, shown
from threadkeep.settings.project import Project
from threadkeep.settings.shape import Shape

SHAPE = Shape.of(Project)


@dataclass(frozen=True)
class Layer:
    """The values of one project file, or of several that were merged."""

    data: dict[str, Any]
    source: Source


def read_layers(path: Path) -> list[Layer]:
    """The file, then the one that it extends, and so on."""
    return list(_chain(path, []))


def files_of(path: Path) -> list[Path]:
    """The files of `read_layers`, up to and including the first that has a mistake or is missing."""
    files: list[Path] = []
    with suppress(ConfigError):
        list(_chain(path, files))
    return files


def _chain(path: Path, files: list[Path]) -> Iterator[Layer]:
    # Not resolve(): paths are relative to the file as it was named, even if that is a link.
    files.append(Path(os.path.abspath(path)))
    while True:
        data, source = read_document(files[-1], SHAPE)
        if not isinstance(data, dict):
            problem = "the file must be a mapping, with a key such as graphs or agents"
            raise ConfigError(source.at((), problem))
        yield Layer(data, source)
        if (name := data.get("extends")) is None:
            return
        if not isinstance(name, str) or not name.strip() or "\0" in name:
            raise ConfigError(source.at(("extends",), "extends takes one file, such as ./langgraph.json"))
        files.append(Path(os.path.abspath(source.beside(("extends",), name))))
        if problem := _about_base(files, name):
            raise ConfigError(source.at(("extends",), problem))


def _about_base(files: list[Path], name: str) -> str:
    *earlier, base = files
    # Not Path's own methods, which raise for a name that is too long.
    if os.path.isdir(base):
        return f"extends names the folder {shown(base)}. Name a file in it, such as langgraph.json."
    if not os.path.exists(base):
        rule = "extends takes no variables." if "${" in name else "The path starts at this file's folder."
        beside = [file.name for file in earlier[-1].parent.glob("*") if file != earlier[-1]]
        advice = did_you_mean(base.name, beside, rule) if base.parent == earlier[-1].parent else f" {rule}"
        return f"there is no file {shown(base)} to extend.{advice}"
    if any(map(base.samefile, earlier)):
        return f"a file can't extend itself: {' extends '.join(map(shown, files))}"
    return ""


def merged(layers: list[Layer]) -> Layer:
    """Mappings merge by key. Of any other value, the earliest layer's counts."""
    if len(layers) == 1:
        return layers[0]
    source = Source(layers[0].source.path, bases=tuple(layer.source.path for layer in layers[1:]))
    return Layer(_merge([(layer.data, layer.source) for layer in layers], (), source), source)


def _merge(given: list[tuple[Any, Source]], location: Location, into: Source) -> Any:
    # A key with nothing under it counts as left out, lest a comment remove a base's auth.
    given = [(value, source) for value, source in given if value is not None] or given
    if len(location) == 2 and location[0] == "graphs":
        given = [({"path": value} if isinstance(value, str) else value, source) for value, source in given]
    value, source = given[0]
    into.lines[location], into.files[location] = source.line(location), source.path
    if isinstance(value, list):
        return [_merge([(item, source)], (*location, index), into) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    by_key: dict[str, list[tuple[Any, Source]]] = {}
    for mapping, origin in reversed(list(takewhile(lambda one: isinstance(one[0], dict), given))):
        for key, item in mapping.items():
            by_key.setdefault(key, []).insert(0, (item, origin))
    return {key: _merge(items, (*location, key), into) for key, items in by_key.items()}


def require_known_graphs(layers: list[Layer]) -> None:
    """An entry without `path` adds to a base's graph, so a misspelt name would leave that one unguarded."""
    known: list[str] = []
    for index, layer in reversed(list(enumerate(layers))):
        graphs = layer.data.get("graphs")
        entries = graphs if isinstance(graphs, dict) else {}
        for name, entry in entries.items() if index + 1 < len(layers) else ():
            if name not in known and (entry is None or (isinstance(entry, dict) and "path" not in entry)):
                listed = f"Its graphs are {', '.join(known)}. " if known else ""
                advice = did_you_mean(name, known, f"{listed}To add a graph, give its path.")
                problem = f'{shown(layers[index + 1].source.path)} has no graph "{name}".{advice}'
                raise ConfigError(layer.source.at(("graphs", name), problem))
        known += [name for name in entries if name not in known]
