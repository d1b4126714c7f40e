"""What the readers produce and the databases store."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class MoviesError(Exception):
    """A problem whose message tells the user, or the model, what to do about it."""


class Movie(NamedTuple):
    id: str
    title: str
    year: int | None
    genres: list[str]


class Rating(NamedTuple):
    user: str
    movie: str
    rating: float
    """From 0.5 to 5."""
    timestamp: int


@dataclass(frozen=True)
class Dataset:
    label: str
    movies: list[Movie]
    ratings: Iterable[Rating]
    """May be read only once, since the large data sets don't fit in memory."""
