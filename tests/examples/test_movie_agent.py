import os
import signal

import pytest

from support.model import tool_names
from support.server import until
from threadkeep.testing import call


@pytest.fixture(scope="module")
def folder(copy_example):
    return copy_example("movies")


@pytest.fixture
def threadkeep(threadkeep, folder):
    threadkeep.serve(folder)
    return threadkeep


@pytest.fixture
def use(threadkeep):
    """Has the model make one call, and gives the tool's message."""

    def use(tool, **args):
        threadkeep.script(call(tool, **args), "Done.")
        return threadkeep.send("Go on")["messages"][-2]

    return use


@pytest.fixture
def recommend(use):
    def recommend(title, **more):
        message = use("find_movie_recommendations", movie_title=title, **more)
        assert message["status"] == "success", message["content"]
        return message["artifact"]["structured_content"]

    return recommend


def test_the_prompt_holds_the_schema_and_calls_the_sample_synthetic(threadkeep):
    threadkeep.script("Hello.")
    threadkeep.send("Hello")
    (request,) = threadkeep.requests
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


def test_a_write_waits_for_approval_runs_once_and_survives_a_kill(threadkeep, use, recommend):
    title = "Nobody's Film"
    query = "CREATE (m:Movie {id: 'new', title: $title}) RETURN m.id"
    threadkeep.script(call("graph__write_cypher", query=query, params={"title": title}))
    threadkeep.send("Add it", thread="writing")
    assert threadkeep.waiting()[0]["value"]["args"]["query"] == query
    assert recommend(title)["status"] == "unknown"

    threadkeep.script("Added.")
    assert threadkeep.decide("approve")["messages"][-1]["content"] == "Added."
    assert threadkeep.effects("graph__write_cypher") == [{"query": query, "params": {"title": title}}]

    with threadkeep.client() as client:
        (before,) = client.get("/mcp-servers").json()
        os.kill(before["pid"], signal.SIGKILL)
        until(lambda: (now := client.get("/mcp-servers").json()[0])["restarts"] and now["state"] == "ready")
    assert recommend(title)["status"] == "no_shared_fans"
    found = use("graph__read_cypher", query="MATCH (m:Movie {id: $id}) RETURN m.title", params={"id": "new"})
    assert found["artifact"]["structured_content"] == [{"m.title": title}]
