"""Loading the graph into Neo4j."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from neo4j import GraphDatabase
from neo4j.exceptions import DriverError, Neo4jError

from .records import Dataset, MoviesError
from .titles import search_key

BATCH = 5000

_CONSTRAINTS = [
    "CREATE CONSTRAINT movie_id IF NOT EXISTS FOR (m:Movie) REQUIRE m.id IS UNIQUE",
    "CREATE CONSTRAINT user_id IF NOT EXISTS FOR (u:User) REQUIRE u.id IS UNIQUE",
]
_MERGE_MOVIES = """
UNWIND $rows AS row
MERGE (m:Movie {id: row.id})
SET m.title = row.title, m.year = row.year, m.genres = row.genres, m.search_key = row.search_key
"""
_MERGE_USERS = "UNWIND $rows AS id MERGE (:User {id: id})"
_MERGE_RATINGS = """
UNWIND $rows AS row
MATCH (u:User {id: row.user}), (m:Movie {id: row.movie})
MERGE (u)-[r:RATED]->(m)
SET r.rating = row.rating, r.timestamp = row.timestamp
"""


def load(dataset: Dataset) -> None:
    """Merge by id, and delete nothing: the database may hold other things."""
    uri = os.environ.get("NEO4J_URI") or "bolt://127.0.0.1:7687"
    if not (password := os.environ.get("NEO4J_PASSWORD")):
        raise MoviesError("Set NEO4J_PASSWORD to the password of the Neo4j database.")
    try:
        with GraphDatabase.driver(
            uri, auth=(os.environ.get("NEO4J_USERNAME") or "neo4j", password)
        ) as driver:
            driver.verify_connectivity()
            for constraint in _CONSTRAINTS:
                driver.execute_query(constraint, database_="neo4j")
            for statement, rows in statements(dataset):
                driver.execute_query(statement, rows=rows, database_="neo4j")
    except (DriverError, Neo4jError) as error:
        raise MoviesError(f"Can't load into Neo4j at {uri}: {error}") from None


def statements(dataset: Dataset) -> Iterator[tuple[str, list[Any]]]:
    """Each statement of the load, with its `$rows`."""
    for movies in _batches(dataset.movies):
        yield _MERGE_MOVIES, [movie._asdict() | {"search_key": search_key(movie.title)} for movie in movies]
    for ratings in _batches(dataset.ratings):
        yield _MERGE_USERS, sorted({rating.user for rating in ratings})
        yield _MERGE_RATINGS, [rating._asdict() for rating in ratings]


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch
