import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route
from starlette.testclient import TestClient

from threadkeep.console.site import with_console

THEIRS = PlainTextResponse("theirs")


def client(*own_routes, prefix=""):
    return TestClient(with_console(THEIRS, prefix, Starlette(routes=own_routes)))


def test_the_page_needs_no_key_and_the_banner_names_it(server):
    with server.client() as anonymous:
        reply = anonymous.get("/agents/", follow_redirects=True)
        assert anonymous.get("/agents/approvals").status_code == 401
    assert reply.url.path == "/agents/console"
    assert "<title>Threadkeep</title>" in reply.text
    assert f"Console: {server.url}/agents/console\n" in server.log


def test_a_caller_learns_whose_key_it_is(server):
    assert server.get("/caller") == {"user": "admin", "display_name": "admin", "roles": ["admin"]}
    with server.client() as anonymous:
        assert anonymous.get("/agents/caller").status_code == 401


@pytest.mark.parametrize("path", ["/console", "/console/app.js", "/console/index.html", "/console/icon.svg"])
def test_every_file_comes_with_a_strict_policy(path):
    reply = client().get(path)
    policy = reply.headers["content-security-policy"]
    assert reply.status_code == 200
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "*" not in policy


@pytest.mark.parametrize("prefix", ["", "/a/b"])
@pytest.mark.parametrize("path", ["", "/", "/console/"])
def test_nearby_paths_lead_to_the_console(prefix, path):
    assert client(prefix=prefix).get(prefix + path).url.path == f"{prefix}/console"


@pytest.mark.parametrize("route", [Route("/", THEIRS), Mount("/", THEIRS)])
def test_a_projects_own_front_page_wins_over_the_redirect(route):
    assert client(route).get("/").text == "theirs"
    assert "Threadkeep" in client(route).get("/console").text


def test_a_projects_own_console_wins():
    assert client(Route("/console", THEIRS)).get("/console").text == "theirs"


@pytest.mark.parametrize("path", ["/console/site.py", "/console/%2e%2e/site.py", "/console/lib"])
def test_nothing_but_the_static_files_is_served(path):
    assert client().get(path).status_code == 404
