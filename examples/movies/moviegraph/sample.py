"""A synthetic sample, so that the example starts offline. Every title, user and rating is made up."""

import random
from collections.abc import Iterator

from .records import Dataset, Movie, Rating

LABEL = "a synthetic sample with made-up titles and ratings"

_BY_GENRE = {
    "Crime": [
        ("The Velvet Ledger", 1994),
        ("Nine Stolen Umbrellas", 1992),
        ("O'Malley's Last Alibi", 1999),
        ("Harbour of Small Debts", 1974),
        ("Harbour of Small Debts", 2013),
    ],
    "Sci-Fi": [
        ("Orbit of Moths", 2008),
        ("The Tin Cartographer", 1986),
        ("Relay Station 2140", 2017),
        ("Slow Light Over Tethys", 2001),
        ("A Spare Moon", 2011),
    ],
    "Romance": [
        ("Café des Étourneaux", 2001),
        ("Postcards to Tromsø", 1997),
        ("Marmalade & Thunder", 2005),
        ("The Second-Best Balcony", 2015),
        ("Two Tickets to Nowhere Much", 1989),
    ],
}
_BLOCKBUSTER = ("Captain Everybody", 2012)


def synthetic_sample() -> Dataset:
    entries = [(*entry, genre) for genre, entries in _BY_GENRE.items() for entry in entries]
    movies = [
        Movie(f"m{number}", title, year, [genre])
        for number, (title, year, genre) in enumerate([*entries, (*_BLOCKBUSTER, "Action")], 1)
    ]
    return Dataset(LABEL, movies, _ratings(movies))


def _ratings(movies: list[Movie]) -> Iterator[Rating]:
    """Each user favours one genre, and all like the blockbuster, which a good ranking sees through."""
    chance = random.Random(1)
    for user, favourite in enumerate(list(_BY_GENRE) * 40, 1):
        for movie in movies:
            seen, lowest, highest = {favourite: (0.8, 3.5, 5), "Action": (0.95, 4, 5)}.get(
                movie.genres[0], (0.3, 0.5, 4)
            )
            if chance.random() < seen:
                rating = round(2 * chance.uniform(lowest, highest)) / 2
                yield Rating(f"u{user}", movie.id, rating, int(chance.uniform(1.6e9, 1.7e9)))
