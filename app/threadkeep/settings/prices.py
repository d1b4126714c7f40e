"""A model's price, as the project file gives it."""

from typing import Annotated

from pydantic import Field

from threadkeep.settings.base import Section

_PerMillion = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]


class Price(Section):
    """US dollars for a million tokens."""

    input: _PerMillion
    output: _PerMillion
    cache_read: _PerMillion | None = None
    """For input that the provider's cache held. Unset, as `input`."""
    cache_write: _PerMillion | None = None
    """For input that was added to that cache. Unset, as `input`."""
