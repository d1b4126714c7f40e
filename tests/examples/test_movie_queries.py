from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from moviegraph.cypher import check_read, check_write
from moviegraph.embedded import Graph, build
from moviegraph.records import MoviesError
from moviegraph.sample import synthetic_sample


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    file = tmp_path_factory.mktemp("graph") / "movies.lbug"
    build(file, synthetic_sample())
    return file


@pytest.fixture
def graph(file):
    with closing(Graph(file, buffer_mib=128, timeout=60)) as graph:
        yield graph


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("", "must begin"),
        ("LOAD FROM 'notes.csv' RETURN *", "must begin"),
        ("EXPORT DATABASE 'copy'", "must begin"),
        ("CALL timeout=0", "must begin"),
        ("COMMIT", "must begin"),
        ("MATCH (m) SET m.year = 1; COMMIT", "one statement"),
        ("WITH 1 AS a load FROM 'notes.csv' CREATE (:User {id: column0})", "LOAD is not allowed"),
        ("WITH 1 AS a CALL show_tables() CREATE (:User {id: name})", "CALL is not allowed"),
        ("WITH 1 AS a LIMIT 1e0LOAD FROM 'notes.csv' RETURN *", "Can't read"),
        ("RETURN 1 /* ' **/ ' */", "Leave out comments"),
        ("RETURN 1 // why", "Leave out comments"),
        (r"RETURN '\u0027'", "Can't read"),
        ("RETURN 'unfinished", "Can't read"),
        ("MERGE (:User {id: 'to_json($x)'})", "to_json"),
        ("UNWIND range(1, 9) AS n CREATE (:User {id: n})", "function range"),
        ("UNWIND `range`(1, 9) AS n CREATE (:User {id: n})", "function `range`"),
        ("WITH apoc.coll.sum([1]) AS n CREATE (:User {id: n})", "function sum"),
        ("MERGE (:User {id: " + "(" * 20 + "1" + ")" * 20 + "})", "nested"),
        ("RETURN 1" + "+1" * 3000, "longer than"),
    ],
)
def test_a_form_that_the_agent_does_not_need_is_refused_with_its_reason(query, reason):
    assert check_read({"query": query})
    assert reason in check_write({"query": query})


def test_a_write_cannot_change_the_schema_and_neither_tool_takes_the_other_s_queries():
    assert "schema" in check_write({"query": "CREATE SEQUENCE numbers"})
    assert "read query" in check_read({"query": "MATCH (m:Movie) DETACH DELETE m"})
    assert "changes nothing" in check_write({"query": "MATCH (m:Movie) RETURN m"})


@pytest.mark.parametrize(
    "query",
    [
        "match (m:Movie) where m.title <> 'Call Me; Load // \\'é\\'' return m.title AS `set` limit 3;",
        "MATCH (m:Movie)<-[r:RATED]-() RETURN m.title, round(avg(r.rating), 2) AS a ORDER BY a DESC LIMIT 5",
        "MATCH (m:Movie) WHERE NOT (m.year < 2e3) AND EXISTS { MATCH (m)<-[:RATED*1..1]-() } RETURN count(*)",
        "MATCH (m:Movie) UNWIND m.genres AS g RETURN toLower(g), CASE WHEN (m.year > 1999) THEN 1 ELSE 0 END",
    ],
)
def test_an_ordinary_read_is_allowed_and_runs(graph, query):
    assert check_read({"query": query}) is None
    assert graph.read(query)


def test_writes_at_the_same_time_all_happen(graph):
    query = "MERGE (u:User {id: $id}) WITH u MATCH (m:Movie {id: 'm1'}) MERGE (u)-[r:RATED]->(m) "
    query += "ON CREATE SET r.rating = 0.75 RETURN r.rating"
    assert check_write({"query": query}) is None
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: graph.write(query, {"id": f"new {number}"}), range(4)))
    assert graph.read("MATCH ()-[r:RATED {rating: 0.75}]->() RETURN count(*) AS n") == [{"n": 4}]


def test_the_database_itself_refuses_a_write_that_comes_as_a_read(graph):
    with pytest.raises(MoviesError, match="read-only"):
        graph.read("CREATE (:User {id: 'reader'})")


def test_a_write_that_returns_too_many_rows_changes_nothing(graph):
    with pytest.raises(MoviesError, match="Add a LIMIT"):
        graph.write("MATCH ()-[r:RATED]->() SET r.timestamp = 0 RETURN r.rating")
    assert graph.write("MATCH ()-[r:RATED {timestamp: 0}]->() RETURN count(*) AS n") == [{"n": 0}]


def test_a_slow_query_is_stopped(file):
    query = "MATCH (a:User), (b:User), (c:User), (d:User), (e:User) "
    query += "WHERE size(a.id + b.id + c.id + d.id + e.id) = 3 RETURN count(*)"
    with closing(Graph(file, buffer_mib=128, timeout=0.1)) as graph, pytest.raises(MoviesError, match="took"):
        graph.read(query)
