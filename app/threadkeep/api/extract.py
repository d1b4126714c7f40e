"""Parts of a thread, picked by paths such as `values.messages[-1].content`."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from threadkeep import wire

PATH = r"^(values|metadata|interrupts|config)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*$"
_STEP = re.compile(r"\[(-?[0-9]+)\]|([^.\[\]]+)")


def extracted(thread: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    """Null where a path leads nowhere."""
    plain = orjson.loads(wire.dumps(thread))
    return {alias: _at(plain, path) for alias, path in paths.items()}


def _at(value: Any, path: str) -> Any:
    for index, key in _STEP.findall(path):
        if key:
            value = value.get(key) if isinstance(value, dict) else None
        else:
            value = (
                value[int(index)]
                if isinstance(value, list) and -len(value) <= int(index) < len(value)
                else None
            )
    return value
