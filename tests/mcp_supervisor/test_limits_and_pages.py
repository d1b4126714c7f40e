"""Remote servers that limit their rate, page their tools oddly, or refuse the handshake."""

from collections import Counter
from importlib.metadata import version

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from mcp_supervisor.helpers import call, status, supervise, until
from threadkeep.errors import CallNotSent


class Remote:
    def __init__(self):
        self.seen = Counter()
        self.limited = Counter()
        """How many more requests of each method get 429."""
        self.retry_after = "0"
        self.pages = {None: (["a"], None)}
        self.takes_handshakes = True

    async def handle(self, request):
        message = await request.json()
        method = message["method"]
        self.seen[method] += 1
        if self.limited[method] > 0:
            self.limited[method] -= 1
            return web.Response(status=429, headers={"Retry-After": self.retry_after})
        if "id" not in message:
            return web.Response(status=202)
        answer = {"jsonrpc": "2.0", "id": message["id"], **self.answer(method, message.get("params") or {})}
        return web.json_response(answer, status=200 if self.takes_handshakes else 400)

    def answer(self, method, params):
        if not self.takes_handshakes:
            return {"error": {"code": -32022, "message": "Unsupported protocol version"}}
        if method == "initialize":
            about = {"capabilities": {}, "serverInfo": {"name": "r", "version": "1"}}
            return {"result": {"protocolVersion": "2025-06-18", "instructions": "Be brief.", **about}}
        if method == "tools/list" and params.get("cursor") in self.pages:
            names, cursor = self.pages[params.get("cursor")]
            return {"result": {"tools": [{"name": name} for name in names], "nextCursor": cursor}}
        if method == "tools/call":
            return {"result": {"content": [{"type": "text", "text": "done"}]}}
        return {"error": {"code": -32602, "message": "no"}}


@pytest.fixture
async def remote():
    remote, app = Remote(), web.Application()
    app.router.add_post("/", remote.handle)
    async with TestServer(app) as server:
        remote.entry = {"url": str(server.make_url("/"))}
        yield remote


async def test_a_429_at_any_step_is_waited_out_in_the_same_session(remote, tmp_path):
    remote.limited.update({"initialize": 1, "tools/list": 1, "tools/call": 1, "ping": 1000})
    async with supervise(tmp_path, s={**remote.entry, "ping_interval": 0.01}) as supervisor:
        assert (await call(supervisor, "s__a")).content == "done"
        await until(lambda: remote.seen["ping"] > 3)
        assert (status(supervisor).restarts, status(supervisor).last_error) == (0, None)
    assert remote.seen["tools/call"] == 2


@pytest.mark.parametrize("retry_after", ["120", "Fri, 01 Jan 2100 00:00:00 GMT", "inf"])
async def test_a_call_that_would_have_to_wait_long_fails_as_not_sent(remote, tmp_path, retry_after):
    async with supervise(tmp_path, s=remote.entry) as supervisor:
        remote.limited["tools/call"], remote.retry_after = 1, retry_after
        with pytest.raises(
            CallNotSent, match=r"HTTP 429\). Try again in \d+ s. The call to s__a was not made"
        ):
            await call(supervisor, "s__a")
        assert (await call(supervisor, "s__a")).content == "done"
    assert remote.seen["initialize"] == 1


@pytest.mark.parametrize(
    "pages",
    [
        {None: (["a"], ""), "": (["b"], "2"), "2": (["c"], None)},
        # These mean the end by it: one starts again when it gets it back, and one refuses it.
        {None: (["a"], "1"), "1": (["b", "c"], ""), "": (["a"], "1")},
        {None: (["a", "b", "c"], "")},
    ],
)
async def test_an_empty_cursor_is_followed(remote, tmp_path, pages):
    remote.pages = pages
    async with supervise(tmp_path, s=remote.entry) as supervisor:
        assert status(supervisor).tools == ["s__a", "s__b", "s__c"]


async def test_instructions_are_passed_on_only_where_the_entry_says_so(remote, tmp_path):
    async with supervise(
        tmp_path, s=remote.entry, t={**remote.entry, "use_instructions": True}
    ) as supervisor:
        assert [supervisor.instructions(name) for name in "st"] == [None, "Be brief."]


@pytest.mark.skipif(not version("mcp").startswith("1."), reason="mcp 2 speaks that revision")
async def test_a_server_without_a_handshake_says_what_to_install(remote, tmp_path):
    remote.takes_handshakes = False
    async with supervise(tmp_path, s=remote.entry, t={**remote.entry, "stateless": True}) as supervisor:
        assert all('install "mcp>=2"' in status(supervisor, name).last_error for name in "st")
