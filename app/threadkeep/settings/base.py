"""What all sections of the project file share."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?\s*")


def _to_seconds(value: Any) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, str) and (match := _DURATION.fullmatch(value)):
        return float(match[1]) * _SECONDS[match[2] or "s"]
    raise ValueError(f"{value!r} is not a duration. Write it as 500ms, 30s, 5m, 1h or 7d")


Duration = Annotated[
    float,
    BeforeValidator(_to_seconds),
    Field(gt=0, allow_inf_nan=False),
    WithJsonSchema({"type": ["number", "string"], "description": "Seconds, or 500ms, 30s, 5m, 1h, 7d"}),
]
"""Seconds."""


def is_unset(value: Any) -> bool:
    """For `exclude_if`. An agent's version is a hash of its settings, which a newer key must not change."""
    return value is None or value == []


class Section(BaseModel):
    """A mapping in the project file. An unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
