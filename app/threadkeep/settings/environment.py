"""Fills the process's environment from .env files and the project file's `env`."""

import io
import os
import re
from pathlib import Path

from dotenv import dotenv_values, load_dotenv
from dotenv.parser import Binding, parse_stream

from threadkeep.errors import ConfigError
from threadkeep.settings.document import read_text, shown
from threadkeep.settings.env import is_injected_port
from threadkeep.settings.variables import unexpanded_variable

VARIABLE_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)


class Environment:
    """The first source of a variable wins. A later one that disagrees gets a warning."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._files: set[Path] = set()
        self._set_by: dict[str, str] = {}

    def load(self, path: Path) -> None:
        """A missing file is no mistake."""
        # A folder named .env is someone's virtual environment.
        if not path.exists() or path.is_dir() or path.resolve() in self._files:
            return
        self._files.add(path.resolve())
        text, file = read_text(path), shown(path.absolute())
        lines = _lines_by_name(text, file)
        if is_injected_port(os.environ.get("THREADKEEP_PORT")) and "THREADKEEP_PORT" in lines:
            del os.environ["THREADKEEP_PORT"]
        for name, value in dotenv_values(stream=io.StringIO(text)).items():
            place, line = f"{file}:{_number(lines[name])}", lines[name]
            is_quoted = line.original.string.partition("=")[2].lstrip().startswith("'")
            if self._takes(name, value or "", file, place) and not is_quoted:
                advice = unexpanded_variable(line.value or "")
                self.warnings += [f"{place}: {advice}"] if advice else []
        try:
            load_dotenv(stream=io.StringIO(text), override=False)
        except UnicodeEncodeError:
            raise ConfigError(
                f"{file}: a value has characters that this locale lacks. Set PYTHONUTF8=1."
            ) from None

    def set(self, name: str, value: str, file: Path, line: int) -> None:
        if self._takes(name, value, shown(file), f"{shown(file)}:{line}"):
            os.environ[name] = value

    def _takes(self, name: str, value: str, file: str, place: str) -> bool:
        if name not in os.environ:
            self._set_by[name] = file
            return True
        # An empty value is a blank that was left to be filled in elsewhere.
        if value and value != os.environ[name]:
            winner = self._set_by.get(name, "the environment")
            self.warnings.append(
                f"{place}: {name} has another value in {winner}, which wins. Unset it there to use this one."
            )
        return False


def _lines_by_name(text: str, file: str) -> dict[str, Binding]:
    lines = {}
    for line in parse_stream(io.StringIO(text)):
        # python-dotenv would skip such a line, and the setting would silently keep its default.
        if (
            line.error
            or "\0" in line.original.string
            or (line.key is not None and (line.value is None or not VARIABLE_NAME.fullmatch(line.key)))
        ):
            raise ConfigError(
                f"{file}:{_number(line)}: write this line as NAME=value, with any quotes closed, "
                "or start it with #."
            )
        if line.key is not None:
            lines[line.key] = line
    return lines


def _number(line: Binding) -> int:
    """The parser counts the blank lines above as a part of it."""
    typed, first = line.original
    return first + typed[: len(typed) - len(typed.lstrip())].count("\n")
