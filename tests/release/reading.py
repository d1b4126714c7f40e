"""Reads back everything that is stored, changing none of it, so that two servers' replies can be compared."""

from dataclasses import asdict

from release.client import as_user, replay_protocol

_ALL = {"limit": 1000}


def _threads(server):
    return [thread["thread_id"] for thread in server.post("/threads/search", _ALL)]


def _finished_runs(server):
    return [
        f"/threads/{thread}/runs/{run['run_id']}"
        for thread in _threads(server)
        for run in server.get(f"/threads/{thread}/runs")
        if run["status"] not in ("pending", "running")
    ]


def _for_each_user(server, method, path, **request):
    return {
        user: server.http.request(method, path, headers=as_user(user), **request).raise_for_status().json()
        for user in ("ann", "bob", "root")
    }


def threads(server, stored):
    return _for_each_user(server, "POST", "/threads/search", json=_ALL)


def states(server, stored):
    return {thread: server.get(f"/threads/{thread}/state", subgraphs=True) for thread in _threads(server)}


def histories(server, stored):
    return {thread: server.post(f"/threads/{thread}/history", _ALL) for thread in _threads(server)}


def runs(server, stored):
    return {thread: server.get(f"/threads/{thread}/runs") for thread in _threads(server)}


def results(server, stored):
    return {run: server.get(f"{run}/join") for run in _finished_runs(server)}


def run_streams(server, stored):
    return {run: [asdict(event) for event in server.replay(run)] for run in _finished_runs(server)}


def protocol_stream(server, stored):
    return replay_protocol(server, stored.protocol, "interrupted")


def approvals(server, stored):
    return _for_each_user(server, "GET", "/approvals", params={"status": "all", **_ALL})


def assistants(server, stored):
    return _for_each_user(server, "POST", "/assistants/search", json={"sort_by": "assistant_id", **_ALL})


def assistant_versions(server, stored):
    return server.post(f"/assistants/{stored.assistant}/versions")


def crons(server, stored):
    return _for_each_user(server, "POST", "/runs/crons/search", json=_ALL)


def store_items(server, stored):
    return {
        first: _for_each_user(server, "POST", "/store/items/search", json={"namespace_prefix": [first]})
        for first in ("notes", "shared")
    }


def store_namespaces(server, stored):
    return _for_each_user(server, "POST", "/store/namespaces", json={})


def tool_stats(server, stored):
    return server.http.get("/tool-stats", headers=as_user("root")).raise_for_status().json()


READS = [
    threads,
    states,
    histories,
    runs,
    results,
    run_streams,
    protocol_stream,
    approvals,
    assistants,
    assistant_versions,
    crons,
    store_items,
    store_namespaces,
    tool_stats,
]
