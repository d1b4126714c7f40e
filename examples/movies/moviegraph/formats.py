"""Reading the files of MovieTweetings and MovieLens."""

import csv
import html
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.progress import Progress

from .records import Dataset, Movie, MoviesError, Rating

_MOVIE_COLUMNS = ("movieId", "title", "genres")
_RATING_COLUMNS = ("userId", "movieId", "rating", "timestamp")
_SEPARATORS = {".dat": "::", ".item": "|", ".data": "\t"}

# MovieLens 100K has a flag for each of these, after five other fields.
_FLAGS = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror"
    "|Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)
_NO_GENRE = ("", "unknown", "(no genres listed)")

_YEAR = re.compile(r"(.+?)\s*\(([0-9]{4})\)")
_ARTICLE_LAST = re.compile(r"^([^(]+), (The|An?|Les?|La|L'|Il|El|Der|Die|Das)(?= \(|$)")


class Reader:
    """`counts` says what was read and what was skipped, once the ratings have been consumed."""

    def __init__(self, progress: Progress, encoding: str | None = None, scale: int | None = None) -> None:
        self._progress = progress
        self._encoding = encoding
        self._scale = scale
        self.counts: Counter[str] = Counter()

    def read(self, movies_file: Path, ratings_file: Path) -> Dataset:
        movies: dict[int, Movie] = {}
        for place, (id, title, genres) in self._rows(movies_file, _MOVIE_COLUMNS):
            number = _whole(id, "movie id", place)
            self.counts["repeated movies skipped" if number in movies else "movies"] += 1
            movies.setdefault(number, _movie(id, title, genres, place))
        if not movies:
            raise MoviesError(f"{movies_file.name} holds no movies.")
        # Both data sets call their files movies.dat and ratings.dat, but only IMDb's ids are this long.
        imdb = movies_file.suffix == ".dat" and all(len(movie.id) >= 7 for movie in movies.values())
        ratings = self._ratings(ratings_file, movies, self._scale or (10 if imdb else 5))
        return Dataset("MovieTweetings" if imdb else "MovieLens", list(movies.values()), ratings)

    def _ratings(self, file: Path, movies: dict[int, Movie], scale: int) -> Iterator[Rating]:
        for place, (user, movie_id, rating, timestamp) in self._rows(file, _RATING_COLUMNS):
            if (movie := movies.get(_whole(movie_id, "movie id", place))) is None:
                self.counts["ratings of unlisted movies skipped"] += 1
                continue
            self.counts["ratings"] += 1
            yield Rating(
                str(_whole(user, "user id", place)),
                movie.id,
                _stars(rating, scale, place),
                _whole(timestamp, "timestamp", place),
            )
        if not self.counts["ratings"]:
            raise MoviesError(f"{file.name} holds no rating of any movie in the movies file.")

    def _rows(self, file: Path, columns: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
        """Each row's place, as "file:line", and its values for `columns`."""
        lines = self._lines(file)
        if file.suffix == ".csv":
            yield from _csv_rows(file.name, lines, columns)
            return
        separator = _SEPARATORS[file.suffix]
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place, fields = f"{file.name}:{number}", [field.strip() for field in line.split(separator)]
            if file.suffix == ".item":
                genres = _FLAGS.split("|")
                _require_width(fields, 5 + len(genres), separator, place)
                flagged = (genre for genre, flag in zip(genres, fields[5:], strict=True) if flag == "1")
                fields = [*fields[:2], "|".join(flagged)]
            _require_width(fields, len(columns), separator, place)
            yield place, fields

    def _lines(self, file: Path) -> Iterator[str]:
        encoding = self._encoding or ("latin-1" if file.suffix == ".item" else "utf-8-sig")
        try:
            with self._progress.open(file, "r", encoding=encoding, description=file.name) as lines:
                yield from lines
        except UnicodeError:
            raise MoviesError(
                f"{file.name} is not {encoding.removesuffix('-sig')} text. Name its encoding: "
                "MovieLens 1M needs --encoding latin-1."
            ) from None


def _csv_rows(name: str, lines: Iterator[str], columns: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, skipinitialspace=True)
    rows = (fields for row in reader if any(fields := [field.strip() for field in row]))
    try:
        header = [field.lower() for field in next(rows, [])]
        if any(header.count(column.lower()) != 1 for column in columns):
            raise MoviesError(
                f"{name} must begin with the comma-separated header {','.join(columns)}, "
                f"but begins with {','.join(header)[:80]!r}."
            )
        positions = [header.index(column.lower()) for column in columns]
        for fields in rows:
            place = f"{name}:{reader.line_num}"
            _require_width(fields, len(header), ",", place)
            yield place, [fields[position] for position in positions]
    except csv.Error as error:
        raise MoviesError(f"{name}:{reader.line_num}: {error}.") from None


def _require_width(fields: list[str], width: int, separator: str, place: str) -> None:
    if len(fields) != width:
        raise MoviesError(
            f"{place}: expected {width} fields separated by {separator!r}, found {len(fields)}."
        )


def _movie(id: str, title: str, genres: str, place: str) -> Movie:
    if not (title := " ".join(html.unescape(title).split())):
        raise MoviesError(f"{place}: the movie has no title.")
    year = None
    if dated := _YEAR.fullmatch(title):
        title, year = dated[1], int(dated[2])
    # MovieLens writes "Matrix, The".
    title = _ARTICLE_LAST.sub(lambda found: f"{found[2]} ".replace("' ", "'") + found[1], title)
    return Movie(id, title, year, [genre for genre in genres.split("|") if genre not in _NO_GENRE])


def _whole(text: str, what: str, place: str) -> int:
    if not (text.isdecimal() and len(text) <= 18):
        raise MoviesError(f"{place}: the {what} {text[:40]!r} is not a whole number of up to 18 digits.")
    return int(text)


def _stars(text: str, scale: int, place: str) -> float:
    try:
        rating = float(text)
    except ValueError:
        raise MoviesError(f"{place}: the rating {text[:40]!r} is not a number such as 3.5.") from None
    if not 0 <= rating <= scale:
        hint = " If the ratings go up to 10, pass --scale 10." if scale < rating <= 10 else ""
        raise MoviesError(f"{place}: the rating {text} is not between 0 and {scale}.{hint}")
    return max(0.5, rating * 5 / scale)
