"""Parses a caller's JSON. What couldn't be stored faithfully, or would fill the memory, is refused."""

import json
import math
from typing import Any

import orjson

from threadkeep.errors import Invalid, TooLarge

MAX_DEPTH = 100
_MAX_KEYS = 100_000
# A thread keeps the GIL for as long as one call into C takes.
_SLICE = 2**18


def parse(given: bytes | str, most_values: int) -> Any:
    """Raises Invalid or TooLarge. On a thread, it lets the event loop run meanwhile."""
    too_deep = Invalid(f"The body is nested more than {MAX_DEPTH} levels deep.")
    try:
        text = given if isinstance(given, str) else given.decode(json.detect_encoding(given), "surrogatepass")
        if len(text) > most_values and _has_more_values(text, most_values):
            raise TooLarge(
                f"The body holds more than {most_values} values (THREADKEEP_MAX_BODY_VALUES). "
                "Send bulk data as one string, or in several requests."
            )
        # Not orjson: it reads an integer past 64 bits as a float, silently.
        value = json.loads(text, parse_constant=_finite, parse_float=_finite, object_hook=_with_few_keys)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [one for one in level if type(one) in (dict, list)]
        if not containers:
            break
        level = [item for one in containers for item in (one.values() if type(one) is dict else one)]
    else:
        raise too_deep
    try:
        orjson.dumps(value)
    except TypeError as error:
        raise Invalid(f"The body holds a value that can't be stored: {error}") from None
    return value


def _has_more_values(text: str, most: int) -> bool:
    """Counts commas and opening brackets outside strings. So an empty list or object counts twice."""
    if not text.lstrip().startswith(("[", "{")):
        return False
    count, is_in_string, escape = 0, False, ""
    for start in range(0, len(text), _SLICE):
        piece = (escape + text[start : start + _SLICE]).replace("\\\\", "").replace('\\"', "")
        escape = "\\" if piece.endswith("\\") else ""
        parts = piece.split('"')
        outside = "".join(parts[is_in_string::2])
        is_in_string ^= len(parts) % 2 == 0
        count += sum(map(outside.count, ",[{"))
        if count > most:
            return True
    return False


def _with_few_keys(given: dict[str, Any]) -> dict[str, Any]:
    if len(given) > _MAX_KEYS:
        raise TooLarge(f"An object in the body has more than {_MAX_KEYS} keys.")
    return given


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number
