"""YAML or JSON as plain values, with the line of each."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from threadkeep.errors import ConfigError
from threadkeep.settings.shape import Shape

Location = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_MAX_DEPTH = 50


@dataclass(frozen=True)
class Source:
    path: Path
    lines: dict[Location, int] = field(default_factory=dict)
    bases: tuple[Path, ...] = ()
    """The file that this one extends, then the one that that extends, and so on."""
    files: dict[Location, Path] = field(default_factory=dict)
    """Where there are bases, the file that each of `lines` is in."""

    def line(self, location: Location) -> int:
        """The line of a value or, if the file leaves it out, of the nearest section around it."""
        return self.lines.get(self._nearest(location), 1)

    def file(self, location: Location) -> Path:
        return self.files.get(self._nearest(location), self.path)

    def beside(self, location: Location, name: str) -> Path:
        """A path that is written at `location`. It starts at the folder of the file that says it."""
        return self.file(location).parent / os.path.expanduser(name.replace("\\", "/"))

    def _nearest(self, location: Location) -> Location:
        while location and location not in self.lines:
            location = location[:-1]
        return location

    def at(self, location: Location, message: str) -> str:
        return f"{shown(self.file(location))}:{self.line(location)}: {message}"


def shown(path: Path) -> str:
    """A path as short as the working folder lets it be."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"{shown(path)}: can't be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{shown(path)}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", text)


def read_document(path: Path, shape: Shape) -> tuple[Any, Source]:
    """Where `shape` wants text, `1.10` and `true` are read as they were typed."""
    reader = _Reader(path)
    root = reader.compose()
    return (None if root is None else reader.value(root, (), shape)), reader.source


class _Reader:
    def __init__(self, path: Path) -> None:
        self.source = Source(path)
        self._text = read_text(path)
        self._is_json = path.suffix.lower() == ".json"
        self._yaml = YAML(typ="safe", pure=True)

    def _error(self, line: int, message: str) -> ConfigError:
        return ConfigError(f"{shown(self.source.path)}:{line}: {message}")

    def compose(self) -> Node | None:
        # The parsers' own messages quote the line, which may hold a secret.
        try:
            if self._is_json:
                json.loads(self._text)
            # Valid JSON is YAML once its tabs are gone, and only the YAML parser tells lines.
            text = re.sub(r"[^\n -~]", " ", self._text) if self._is_json else self._text
            root: Node | None = self._yaml.compose(text)
        except json.JSONDecodeError as error:
            raise self._error(
                error.lineno,
                f"this is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}). "
                "JSON has double quotes only, no comments and no comma after a last item.",
            ) from None
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except ReaderError as error:
            line = self._text.count("\n", 0, error.position) + 1
            raise self._error(line, f"remove the control character U+{error.character:04X}") from None
        except RecursionError:
            raise self._error(1, "the values are nested too deeply") from None
        return root

    def _syntax_error(self, error: MarkedYAMLError) -> ConfigError:
        mark, problem = error.problem_mark, str(error.problem)
        if error.context_mark and re.search("quoted scalar|simple key", str(error.context)):
            # The mistake is where the value began, not where the parser gave up.
            mark = error.context_mark
        line = self._text.split("\n")[mark.line :][:1] or [""]
        if "\t" in line[0]:
            advice = "Use spaces, not tabs."
        elif "\xa0" in self._text:
            advice = "The file has no-break spaces, as text copied from a web page does. Use plain ones."
        elif "${" in line[0]:
            advice = 'Inside [ ] or { }, write "${NAME}" with the quotes.'
        elif "another document" in problem:
            advice = "Remove this --- line."
        else:
            advice = "Check the indentation, and put quotes around text that has punctuation."
        problem = re.sub(r"(undefined (?:alias|tag handle)) .*", r"\1", problem).removeprefix("but ")
        return self._error(mark.line + 1, f"this is not valid YAML ({problem}). {advice}")

    def value(self, node: Node, location: Location, shape: Shape) -> Any:
        line = node.start_mark.line + 1
        self.source.lines.setdefault(location, line)
        if len(location) > _MAX_DEPTH:
            raise self._error(line, "this value contains itself, or is nested too deeply")
        if not str(node.tag).startswith(_TAG):
            raise self._error(line, "YAML reads a leading ! as a tag. Put quotes around the value.")
        if isinstance(node, MappingNode):
            return self._mapping(node, location, shape)
        if isinstance(node, SequenceNode):
            return [self.value(item, (*location, i), shape.child(i)) for i, item in enumerate(node.value)]
        return self._scalar(node, shape)

    def _mapping(self, node: MappingNode, location: Location, shape: Shape) -> dict[str, Any]:
        values, fields = {}, shape.fields
        for key, (key_node, value_node) in self._entries(node).items():
            self.source.lines[(*location, key)] = key_node.start_mark.line + 1
            child = shape.child(key)
            value = self.value(value_node, (*location, key), child)
            # A section whose entries are all commented out counts as left out.
            if value is not None or child.allows_null or key not in fields:
                values[key] = value
        return values

    def _entries(self, node: Node, depth: int = 0) -> dict[str, tuple[Node, Node]]:
        if not isinstance(node, MappingNode) or depth > _MAX_DEPTH:
            raise self._error(node.start_mark.line + 1, "<< takes another mapping, or a list of them")
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, ScalarNode):
                raise self._error(line, "a key must be text. Put quotes around a value that starts with {.")
            if key_node.tag == f"{_TAG}merge":
                for base in value_node.value if isinstance(value_node, SequenceNode) else [value_node]:
                    merged = self._entries(base, depth + 1) | merged
            elif (key := self._typed(key_node)) in own:
                first = own[key][0].start_mark.line + 1
                raise self._error(line, f'"{key}" is already given on line {first}. Keep one of them.')
            else:
                own[key] = key_node, value_node
        return merged | own

    def _typed(self, node: Node) -> str:
        if self._is_json and isinstance(node, ScalarNode) and node.style:
            return str(json.loads(self._text[node.start_mark.index : node.end_mark.index]))
        # JSON pasted into YAML writes an emoji as two escapes, which the parser leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _scalar(self, node: Node, shape: Shape) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind == "null":
            return None
        # Not `true` for a number, which pydantic would take as 1.
        is_typed = kind in ("int", "float") or (kind == "bool" and not shape.is_only(int, float))
        if is_typed and not shape.is_only(str, SecretStr):
            with suppress(ValueError, KeyError):
                return self._yaml.constructor.construct_object(node)
        return self._typed(node)
