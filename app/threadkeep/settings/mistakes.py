"""pydantic's findings, reworded for the person who wrote the project file."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from threadkeep.errors import did_you_mean, nearest
from threadkeep.settings.document import Location
from threadkeep.settings.shape import Shape

_KINDS = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
}


def dotted(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def reworded(error: ValidationError, data: Any, shape: Shape) -> Iterator[tuple[Location, str]]:
    """One message for each mistake. None of them quotes a value, unless a validator's own text does."""
    found: dict[Location, list[ErrorDetails]] = {}
    for problem in error.errors():
        found.setdefault(_place(problem, data), []).append(problem)
    meant = {
        (*place[:-1], nearest(str(place[-1]), reduce(Shape.child, place[:-1], shape).fields))
        for place, problems in found.items()
        if problems[0]["type"] == "extra_forbidden"
    }
    for place, problems in found.items():
        # A union reports each of its branches; the one that got furthest is the one that was meant.
        specific = [problem for problem in problems if problem["type"] not in _KINDS]
        if not specific:
            if not any(other != place and other[: len(place)] == place for other in found):
                kinds = dict.fromkeys(_KINDS[problem["type"]] for problem in problems)
                yield place, f"{dotted(place)} must be {', or '.join(kinds)}"
        elif specific[0]["type"] == "extra_forbidden":
            yield place, _unknown_key(place, shape)
        elif specific[0]["type"] != "missing":
            text = specific[0]["msg"].removeprefix("Value error, ").replace("Input should", "must")
            yield place, f"{dotted(place)}: {text}"
        elif place not in meant:
            yield place, f'{dotted(place[:-1])} needs the key "{place[-1]}"'


def _place(problem: ErrorDetails, data: Any) -> Location:
    """The problem's location, less the names of union branches that pydantic mixes into it."""
    place: Location = ()
    for part in problem["loc"]:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            place, data = (*place, part), data[part]  # type: ignore[index]
    return (*place, problem["loc"][-1]) if problem["type"] == "missing" else place


def _unknown_key(place: Location, shape: Shape) -> str:
    keys = reduce(Shape.child, place[:-1], shape).fields
    advice = did_you_mean(str(place[-1]), keys, f"The keys here are {', '.join(keys)}.")
    # `{key:value}` without the space is one key, and the value may be a secret.
    key, colon, _ = str(place[-1]).partition(":")
    if colon:
        advice = " Put a space after the colon."
    section = f" in {dotted(place[:-1])}" if place[:-1] else ""
    return f'unknown key "{key}{colon}"{section}.{advice}'
