"""${NAME} in the project file."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from threadkeep.errors import ConfigError
from threadkeep.secrets import Scrubber
from threadkeep.settings.document import Location, Source

_REFERENCE = re.compile(
    r"\$\$\{|\$\{(?:(?:env:(?!-))?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?", re.ASCII
)
_AS_IN_A_SHELL = re.compile(r"(?<![\w$])(?:\$(?:env:)?([A-Za-z_]\w+)|%([A-Za-z_]\w{2,})%(?!\w))", re.ASCII)
# A shell expands the variables of what follows these.
_SCRIPT_FLAGS = ("-c", "-lc", "-ec", "/c")


def unexpanded_variable(text: str) -> str | None:
    """A warning, if the text seems to name a variable in a shell's way, which stays text here."""
    for match in _AS_IN_A_SHELL.finditer(text):
        name = match[1] or match[2]
        # Neither a word of a prompt, nor a password that starts with a dollar sign.
        if name in os.environ or (name.isupper() and len(text.split()) <= 2):
            return f"{match[0]} is taken as plain text. For the variable's value, write ${{{name}}}."
    return None


def variables_without_default(value: Any) -> set[str]:
    """The names that a part of the file needs to be set."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {name for item in items for name in variables_without_default(item)}
    matches = _REFERENCE.finditer(value) if isinstance(value, str) else ()
    return {match["name"] for match in matches if match["name"] and match["default"] is None}


class Expander:
    """Replaces ${NAME} and ${NAME:-default}, and remembers what it put where."""

    def __init__(
        self,
        source: Source,
        variables: Mapping[str, str],
        may_be_unset: Callable[[Location], bool] | None = None,
    ) -> None:
        self.warnings: list[str] = []
        self.unused: set[Location] = set()
        """Sections that are switched off, and so need none of their variables."""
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

    def preview(self, value: Any) -> Any:
        """The value with what is unset left empty, and no complaint."""
        return Expander(self._source, self._variables)._walk(value, ())

    def conceal(self, message: str, location: Location) -> str:
        """A message about the value at `location`, less whatever came from the environment."""
        scrubber = Scrubber()
        used = {name: value for place, name, value in self._used if place[: len(location)] == location}
        scrubber.add_variables(used, shortest=1)
        return scrubber.scrub(message)

    def _walk(self, value: Any, location: Location, *, is_script: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: self._walk(item, (*location, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [
                self._walk(
                    item, (*location, index), is_script=index > 0 and value[index - 1] in _SCRIPT_FLAGS
                )
                for index, item in enumerate(value)
            ]
        if isinstance(value, str):
            if not (is_script or self._is_unused(location)) and (advice := unexpanded_variable(value)):
                self.warnings.append(self._source.at(location, advice))
            return _REFERENCE.sub(lambda match: self._look_up(match, location), value)
        return value

    def _is_unused(self, location: Location) -> bool:
        return any(location[: len(section)] == section for section in self.unused)

    def _look_up(self, match: re.Match[str], location: Location) -> str:
        if match[0] == "$${":
            return "${"
        name, default = match["name"], match["default"]
        if name is None:
            problem = "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${."
        elif name in ("workspaceFolder", "userHome"):
            # Cursor's own, so that its mcpServers blocks can be pasted.
            return str(Path.home() if name == "userHome" else self._source.file(location).parent)
        elif (value := self._variables.get(name, os.environ.get(name))) or (value == "" and default is None):
            self._used.append((location, name, value))
            return value
        elif default is not None or self._is_unused(location):
            return default or ""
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
