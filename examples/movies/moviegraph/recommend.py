"""The recommendation skill. Its queries keep to the Cypher that LadybugDB and Neo4j share."""

import json
from difflib import SequenceMatcher
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from threadkeep import mcp_tools, skill

from .records import MoviesError
from .titles import search_key, spellings, trigrams

READ_TOOLS = ("graph__read_cypher", "graph__read_neo4j_cypher")

BY_ID = "MATCH (m:Movie {id: $id}) RETURN m.id AS id, m.title AS title, m.year AS year"

# A movie that the agent has added may have no search_key.
BY_TRIGRAMS = """
MATCH (m:Movie) WHERE m.title IS NOT NULL
WITH m, ' ' + coalesce(m.search_key, lower(m.title)) + ' ' AS name
UNWIND $trigrams AS trigram
WITH m, name, trigram WHERE name CONTAINS trigram
WITH m.id AS id, m.title AS title, m.year AS year, size(name) AS letters, count(*) AS hits
RETURN id, title, year ORDER BY hits DESC, letters, id LIMIT 100
"""

# The score is the Jaccard index of two movies' fans. A plain count of shared fans would put the same
# blockbusters on top of every list.
BY_SHARED_FANS = """
MATCH (seed:Movie {id: $id})<-[liked:RATED]-(fan:User) WHERE liked.rating >= $min_rating
WITH count(DISTINCT fan.id) AS seed_fans
MATCH (seed:Movie {id: $id})<-[liked:RATED]-(fan:User) WHERE liked.rating >= $min_rating
WITH DISTINCT fan, seed_fans
MATCH (fan)-[also:RATED]->(other:Movie)
WHERE also.rating >= $min_rating AND other.id <> $id AND other.title IS NOT NULL
WITH other, seed_fans, count(DISTINCT fan.id) AS shared_fans
MATCH (other)<-[rated:RATED]-(anyone:User) WHERE rated.rating >= $min_rating
WITH other, seed_fans, shared_fans, count(DISTINCT anyone.id) AS fans
WITH other.id AS id, other.title AS title, other.year AS year, shared_fans,
     1.0 * shared_fans / (seed_fans + fans - shared_fans) AS score
RETURN id, title, year, shared_fans, score ORDER BY score DESC, shared_fans DESC, id LIMIT $limit
"""


class Title(BaseModel):
    id: str
    title: str | None
    year: int | None


class Recommendation(Title):
    shared_fans: int
    score: float


class Recommendations(BaseModel):
    status: Literal["found", "no_shared_fans", "ambiguous", "unknown"]
    movie: Title | None = None
    recommendations: list[Recommendation] = []
    candidates: list[Title] = []
    advice: str | None = None


@skill(
    args={
        "movie_title": {"pattern": r"\S", "maxLength": 200},
        "min_user_rating": {"minimum": 3, "maximum": 5},
        "limit": {"minimum": 1, "maximum": 50},
    },
    effect="none",
)
async def find_movie_recommendations(
    movie_title: Annotated[str, Field(description='The title, or "Title (year)"')],
    min_user_rating: Annotated[float, Field(description="The lowest rating that makes a fan, 3 to 5")] = 4.0,
    limit: Annotated[int, Field(description="How many movies, up to 50")] = 10,
) -> Recommendations:
    """Recommend movies that the fans of a given movie also like."""
    matches, similar = await _look_up(movie_title)
    if len(matches) > 1:
        advice = 'Ask which one is meant. Then pass "Title (year)", or "id:" and its id.'
        return Recommendations(status="ambiguous", candidates=matches, advice=advice)
    if not matches:
        advice = "No movie has this title. Offer the candidates, if there are any."
        return Recommendations(status="unknown", candidates=similar, advice=advice)

    (movie,) = matches
    rows = await _read(BY_SHARED_FANS, id=movie.id, min_rating=min_user_rating, limit=limit)
    if not rows:
        advice = f"Nobody rated both this movie and another at {min_user_rating:g} or more."
        return Recommendations(status="no_shared_fans", movie=movie, advice=advice)
    found = [Recommendation(**row | {"score": round(row["score"], 3)}) for row in rows]
    return Recommendations(status="found", movie=movie, recommendations=found)


async def _look_up(text: str) -> tuple[list[Title], list[Title]]:
    """The movies that `text` names, and the five whose titles come closest."""
    if text.startswith("id:"):
        return [Title(**row) for row in await _read(BY_ID, id=text.removeprefix("id:").strip())], []
    key = search_key(text)
    movies = [Title(**row) for row in await _read(BY_TRIGRAMS, trigrams=trigrams(key))]

    def closeness(movie: Title) -> float:
        return max(
            SequenceMatcher(None, key, name).ratio() + 0.5 * (f" {key} " in f" {name} ")
            for name in spellings(movie.title or "", movie.year)
        )

    matches = [movie for movie in movies if key in spellings(movie.title or "", movie.year)]
    return matches, sorted((m for m in movies if closeness(m) >= 0.6), key=closeness, reverse=True)[:5]


async def _read(query: str, **params: Any) -> list[dict[str, Any]]:
    # Through the MCP server, since no second process can open an embedded database.
    tool = next((tool for tool in mcp_tools("graph") if tool.name in READ_TOOLS), None)
    if tool is None:
        raise MoviesError(f'The MCP server "graph" offers neither {" nor ".join(READ_TOOLS)}.')
    rows: list[dict[str, Any]] = json.loads(await tool.ainvoke({"query": query, "params": params}))
    return rows
