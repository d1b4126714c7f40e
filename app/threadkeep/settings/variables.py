"""Environment variables: .env files, and ${NAME} in the project file."""

import io
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from dotenv.parser import parse_stream

from threadkeep.errors import ConfigError
from threadkeep.secrets import Scrubber
from threadkeep.settings.document import Location, Source, read_text, shown

VARIABLE_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_REFERENCE = re.compile(
    r"\$\$\{|\$\{(?:(?:env:(?!-))?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?", re.ASCII
)


def load_dotenv_file(path: Path) -> None:
    """Set the file's variables, except those that are set already. A missing file is no mistake."""
    # A folder named .env is someone's virtual environment.
    if not path.exists() or path.is_dir():
        return
    text = read_text(path)
    for key, value, (typed, line), is_broken in parse_stream(io.StringIO(text)):
        # python-dotenv would skip such a line, and the setting would silently keep its default.
        if (
            is_broken
            or "\0" in typed
            or (key is not None and (value is None or not VARIABLE_NAME.fullmatch(key)))
        ):
            line += typed[: len(typed) - len(typed.lstrip())].count("\n")
            raise ConfigError(
                f"{shown(path.absolute())}:{line}: write this line as NAME=value, with any quotes closed, "
                "or start it with #."
            )
    try:
        load_dotenv(stream=io.StringIO(text), override=False)
    except UnicodeEncodeError:
        raise ConfigError(
            f"{shown(path.absolute())}: a value has characters that this locale lacks. Set PYTHONUTF8=1."
        ) from None


class Expander:
    """Replaces ${NAME} and ${NAME:-default}, and remembers what it put where."""

    def __init__(
        self,
        source: Source,
        variables: Mapping[str, str],
        may_be_unset: Callable[[Location], bool] | None = None,
    ) -> None:
        self.warnings: list[str] = []
        self._may_be_unset = may_be_unset
        self._source = source
        self._variables = variables
        self._used: list[tuple[Location, str, str]] = []
        self._problems: list[str] = []

    def expand(self, value: Any, location: Location) -> Any:
        """Raises one ConfigError that names every variable that isn't set."""
        expanded = self._walk(value, location)
        if self._problems:
            raise ConfigError("\n".join(dict.fromkeys(self._problems)))
        return expanded

    def conceal(self, message: str, location: Location) -> str:
        """A message about the value at `location`, less whatever came from the environment."""
        scrubber = Scrubber()
        used = {name: value for place, name, value in self._used if place[: len(location)] == location}
        scrubber.add_variables(used, shortest=1)
        return scrubber.scrub(message)

    def _walk(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return {key: self._walk(item, (*location, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._walk(item, (*location, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            return _REFERENCE.sub(lambda match: self._look_up(match, location), value)
        return value

    def _look_up(self, match: re.Match[str], location: Location) -> str:
        if match[0] == "$${":
            return "${"
        name, default = match["name"], match["default"]
        if name is None:
            problem = "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${."
        elif name in ("workspaceFolder", "userHome"):
            # Cursor's own, so that its mcpServers blocks can be pasted.
            return str(Path.home() if name == "userHome" else self._source.path.parent)
        elif (value := self._variables.get(name, os.environ.get(name))) or (value == "" and default is None):
            self._used.append((location, name, value))
            return value
        elif default is not None:
            return default
        elif self._may_be_unset and self._may_be_unset(location):
            self.warnings.append(
                self._source.at(location, f"the variable {name} is not set. serve needs it.")
            )
            return ""
        else:
            problem = (
                f"the variable {name} is not set. Export it, add it to .env, "
                f"or give a default as ${{{name}:-value}}."
            )
        self._problems.append(self._source.at(location, problem))
        return ""
