import os
import signal

import pytest

from support.model import call, tool_names
from support.server import until


@pytest.fixture(scope="module")
def server(serve_example):
    return serve_example("movies")


@pytest.fixture
def use(server, model):
    """Has the model make one call, and gives the tool's message."""

    def use(tool, **args):
        script = model.script(call(tool, **args), "Done.")
        return server.wait(server.thread(), "movies", script.prompt)["messages"][-2]

    return use


@pytest.fixture
def recommend(use):
    def recommend(title, **more):
        message = use("find_movie_recommendations", movie_title=title, **more)
        assert message["status"] == "success", message["content"]
        return message["artifact"]["structured_content"]

    return recommend


def test_the_prompt_holds_the_schema_and_calls_the_sample_synthetic(server, model):
    script = model.script("Hello.")
    server.wait(server.thread(), "movies", script.prompt)
    (request,) = script.requests
    assert "(:User)-[:RATED {rating: DOUBLE" in request["messages"][0]["content"]
    assert "synthetic" in request["messages"][0]["content"]
    assert set(tool_names(request)) == {
        "read_result",
        "find_movie_recommendations",
        *(f"graph__{name}" for name in ("get_schema", "read_cypher", "write_cypher")),
    }


def test_the_blockbuster_shares_the_most_fans_but_ranks_below_similar_movies(recommend):
    found = recommend("The Velvet Ledger")["recommendations"]
    assert {movie["id"] for movie in found[:4]} == {"m2", "m3", "m4", "m5"}
    assert max(found, key=lambda movie: movie["shared_fans"])["title"] == "Captain Everybody"
    assert recommend("The Velvet Ledger", limit=2)["recommendations"] == found[:2]
    assert recommend("The Velvet Ledger", min_user_rating=3)["recommendations"] != found


@pytest.mark.parametrize(
    ("typed", "id"),
    [
        ("CAFE DES ETOURNEAUX", "m11"),
        ('"o\N{RIGHT SINGLE QUOTATION MARK}malley\'s last alibi"', "m3"),
        ("harbour of small debts (2013)", "m5"),
        ("Relay Station 2140", "m8"),
        ("id:m4", "m4"),
    ],
)
def test_a_title_is_found_as_people_type_it(recommend, typed, id):
    assert recommend(typed)["movie"]["id"] == id


@pytest.mark.parametrize(
    ("typed", "status", "ids"),
    [
        ("Harbour of Small Debts", "ambiguous", ["m4", "m5"]),
        ("velvit leger", "unknown", ["m1"]),
        ("x'}) DETACH DELETE m //", "unknown", []),
    ],
)
def test_an_ambiguous_or_unknown_title_gets_candidates(recommend, typed, status, ids):
    result = recommend(typed)
    assert (result["status"], [movie["id"] for movie in result["candidates"]]) == (status, ids)


@pytest.mark.parametrize("args", [{"min_user_rating": 2.5}, {"limit": 51}])
def test_the_contract_refuses_a_low_rating_or_a_high_limit(use, args):
    message = use("find_movie_recommendations", movie_title="Orbit of Moths", **args)
    assert message["response_metadata"]["outcome"] == "refused"
    assert next(iter(args)) in message["content"]


@pytest.mark.parametrize("tool", ["graph__read_cypher", "graph__write_cypher"])
def test_a_query_that_would_write_a_file_is_refused_without_a_question(use, tmp_path, tool):
    message = use(tool, query=f"COPY (MATCH (u:User) RETURN u.id) TO '{tmp_path}/users.csv'")
    assert "must begin with" in message["content"]
    assert not list(tmp_path.iterdir())


def test_a_write_waits_for_approval_enters_the_ledger_and_survives_a_kill(server, model, use, recommend):
    title = "Nobody's Film"
    query = "CREATE (m:Movie {id: 'new', title: $title}) RETURN m.id"
    script = model.script(call("graph__write_cypher", query=query, params={"title": title}), "Added.")
    thread = server.thread()
    assert server.wait(thread, "movies", script.prompt)["__interrupt__"][0]["value"]["args"]["query"] == query
    assert recommend(title)["status"] == "unknown"

    assert server.resume(thread, {"type": "approve"}).json()["messages"][-1]["content"] == "Added."
    assert server.sql("SELECT name FROM effects WHERE thread_id = %s", [thread]) == [("graph__write_cypher",)]

    (before,) = server.get("/mcp-servers")
    os.kill(before["pid"], signal.SIGKILL)
    until(lambda: (now := server.get("/mcp-servers")[0])["restarts"] and now["state"] == "ready")
    assert recommend(title)["status"] == "no_shared_fans"
    found = use("graph__read_cypher", query="MATCH (m:Movie {id: $id}) RETURN m.title", params={"id": "new"})
    assert found["artifact"]["structured_content"] == [{"m.title": title}]
