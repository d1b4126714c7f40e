"""The sums that runs, threads and reports show. A cost that isn't wholly known is None, never 0."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from typing_extensions import TypedDict

_COUNTS = (
    *("input_tokens", "output_tokens", "total_tokens", "cached_tokens"),
    *("unpriced_calls", "estimated_calls"),
)
# Far below any token's price. It only removes the noise of adding floats.
_DIGITS = 12


class Usage(TypedDict, total=False):
    """A count of 0 is left out."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    cached_tokens: int
    """The part of the input that the provider's cache held."""
    usd: float | None
    """Null if the price of any call is unknown."""
    priced_usd: float
    """While `usd` is null: what the other calls cost."""
    unpriced_calls: int
    estimated_calls: int
    """Calls whose provider reported no tokens. Their cost was worked out from the length of their text."""


def known_usd(usage: Mapping[str, Any]) -> float:
    return float(usage.get("usd") or usage.get("priced_usd") or 0)


def added_up(parts: Iterable[Mapping[str, Any]]) -> Usage:
    """Tokens that were counted before costs were have no `usd`, so a sum that includes them is unknown."""
    given = [part for part in parts if part]
    if not given:
        return {}
    total: dict[str, Any] = {
        name: count for name in _COUNTS if (count := sum(part.get(name, 0) for part in given))
    }
    if "total_tokens" in total:
        total = {"input_tokens": 0, "output_tokens": 0, **total}
    usd = round(sum(map(known_usd, given)), _DIGITS)
    is_known = all(part.get("usd") is not None for part in given)
    return cast(Usage, total | ({"usd": usd} if is_known else {"usd": None, "priced_usd": usd}))
