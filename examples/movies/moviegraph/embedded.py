"""The graph in a LadybugDB file."""

import csv
import fcntl
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ladybug

from .records import Dataset, MoviesError
from .titles import search_key

MAX_ROWS = 200
_MIB = 2**20

_TABLES = """
CREATE NODE TABLE Movie(id STRING PRIMARY KEY, title STRING, year INT64, genres STRING[], search_key STRING);
CREATE NODE TABLE User(id STRING PRIMARY KEY);
CREATE REL TABLE RATED(FROM User TO Movie, rating DOUBLE, timestamp INT64);
COMMENT ON TABLE RATED IS 'rating is 0.5 to 5; timestamp is in Unix seconds';
"""
_COPY_MOVIES = """
COPY Movie FROM (UNWIND $movies AS m RETURN m.id, m.title, m.year, m.genres, m.search_key)
"""

Row = dict[str, Any]


@contextmanager
def sole_use(file: Path) -> Iterator[None]:
    """Keep other processes away. Ladybug's own lock ends with the file, which a load replaces."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{file}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MoviesError(f"{file} is in use by a server or a loader. Stop that first.") from None
        yield


def build(file: Path, dataset: Dataset) -> None:
    """Replace `file`, which stays as it was if the data set has a mistake. Needs `sole_use`."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix="loading-") as scratch:
        new = Path(scratch, "new.lbug")
        with ladybug.Database(new) as database, ladybug.Connection(database) as connection:
            connection.execute(_TABLES)
            connection.execute(f"COMMENT ON TABLE Movie IS {_quoted('from ' + dataset.label)}")
            movies = [movie._asdict() | {"search_key": search_key(movie.title)} for movie in dataset.movies]
            connection.execute(_COPY_MOVIES, {"movies": movies})
            _copy_ratings(connection, dataset, Path(scratch))
            connection.execute("CHECKPOINT")
        # A killed server leaves its log behind, and that belongs to the old file.
        Path(f"{file}.wal").unlink(missing_ok=True)
        new.replace(file)


def _copy_ratings(connection: ladybug.Connection, dataset: Dataset, scratch: Path) -> None:
    users: set[str] = set()

    def ratings() -> Iterator[Sequence[object]]:
        for rating in dataset.ratings:
            users.add(rating.user)
            yield rating

    def staged(name: str, rows: Iterable[Sequence[object]]) -> str:
        with open(scratch / name, "w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows(rows)
        return f"{_quoted(str(scratch / name))} (header=false, auto_detect=false)"

    # Through files: as parameters, rows load many times slower and must all fit in memory.
    rated = staged("rated.csv", ratings())
    connection.execute(f"COPY User FROM {staged('users.csv', ([user] for user in sorted(users)))}")
    connection.execute(f"COPY RATED FROM {rated}")


def _quoted(text: str) -> str:
    """For the statements that take no parameters."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Graph:
    """Runs statements as given: check a model's with `cypher` first. Needs `sole_use`."""

    def __init__(self, file: Path, *, buffer_mib: int, timeout: float) -> None:
        # The default pool is most of the machine's memory.
        self._database = ladybug.Database(file, buffer_pool_size=buffer_mib * _MIB)
        self._timeout = timeout
        # Ladybug refuses a second write at once instead of making it wait.
        self._writing = threading.Lock()

    def close(self) -> None:
        self._database.close()

    def read(self, query: str, params: Row | None = None) -> list[Row]:
        return self._run("BEGIN TRANSACTION READ ONLY", query, params)

    def write(self, query: str, params: Row | None = None) -> list[Row]:
        """All or nothing."""
        with self._writing:
            return self._run("BEGIN TRANSACTION", query, params)

    def schema(self) -> str:
        lines = ["The graph's schema (LadybugDB's Cypher):"]
        for table in self.read("CALL show_tables() RETURN * ORDER BY type, name"):
            name = table["name"]
            columns = self.read(f"CALL table_info({_quoted(name)}) RETURN *")
            shape = f":{name} {{{', '.join(column['name'] + ': ' + column['type'] for column in columns)}}}"
            if table["type"] == "REL":
                (ends,) = self.read(f"CALL show_connection({_quoted(name)}) RETURN *")
                line = f"(:{ends['source table name']})-[{shape}]->(:{ends['destination table name']})"
            else:
                line = f"({shape})"
            lines.append(f"{line} {table['comment']}".rstrip())
        return "\n".join(lines)

    def _run(self, begin: str, query: str, params: Row | None) -> list[Row]:
        # A connection for each statement: closing it rolls back whatever wasn't committed.
        with ladybug.Connection(self._database) as connection:
            connection.set_query_timeout(int(self._timeout * 1000))
            try:
                connection.execute(begin)
                result = connection.execute(query, params)
                assert isinstance(result, ladybug.QueryResult)
                if result.get_num_tuples() > MAX_ROWS:
                    raise MoviesError(f"The query gives more than {MAX_ROWS} rows. Add a LIMIT, or count.")
                rows = [dict(zip(result.get_column_names(), row, strict=True)) for row in result]
                connection.execute("COMMIT")
            except RuntimeError as error:
                if str(error) == "Interrupted.":
                    raise MoviesError(f"The query took more than {self._timeout:g} s. Narrow it.") from None
                raise MoviesError(str(error)) from None
        return rows
