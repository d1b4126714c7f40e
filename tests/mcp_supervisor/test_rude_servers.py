import json
import re

import pytest
from structlog.testing import capture_logs

from mcp_supervisor.helpers import call, call_json, raw, status, supervise, tool, until

ANSWER = '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"%s"}]}}'


@pytest.fixture
async def supervisor(tmp_path):
    async with supervise(tmp_path, s=raw(max_message_size="1MiB")) as supervisor:
        yield supervisor
        assert status(supervisor).restarts == 0


async def test_noise_on_stdout_is_logged_and_survived(supervisor):
    noise = [
        "Listening on stdio",
        "\xff\xfe\x00",
        '{"level": "info"}',
        '["jsonrpc"' + "[" * 5000,
        '{"jsonrpc":"2.0"}',
        '{"jsonrpc":"2.0","id":[],"result":1}',
        '{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"?"}}',
        '{"jsonrpc":"2.0","id":99999999,"result":{}}',
        '{"jsonrpc":"2.0","id":77,"result":{}}',
        '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":{}}}',
    ]
    with capture_logs() as logs:
        data = "\n".join([*noise, "no newline..." + ANSWER % "fine"]) + "\r\n"
        assert (await call(supervisor, "s__raw", data=data)).content == "fine"
    assert {"Listening on stdio", "no newline..."} <= {
        log.get("line") for log in logs if log["mcp_server"] == "s"
    }
    assert await call_json(supervisor, "s__echo") == {}


@pytest.mark.parametrize(("sent", "seen"), [("caf\xe9", "caf\ufffd"), ("half \\ud83d", "half \ufffd")])
async def test_an_answer_with_broken_unicode_still_arrives(supervisor, sent, seen):
    assert (await call(supervisor, "s__raw", data=ANSWER % sent + "\n")).content == seen


async def test_a_flood_on_stderr_blocks_nothing_and_only_part_of_it_is_logged(supervisor):
    with capture_logs() as logs:
        assert (await call(supervisor, "s__flood", lines=50_000)).content == "done"
        await until(lambda: status(supervisor).stderr[-1] == "the last line")
    assert 0 < len(logs) < 5000
    assert (logs[0]["mcp_server"], logs[0]["line"]) == ("s", "chatter on stderr, on and on")


@pytest.mark.parametrize("id_last", [False, True])
async def test_an_answer_over_the_limit_fails_only_its_call(supervisor, id_last):
    message = await call(supervisor, "s__large", size=3_000_000, id_last=id_last)
    assert (message.status, "limit of 1.0MiB" in message.content) == ("error", True)
    assert len((await call(supervisor, "s__large", size=1_000_000)).content) == 1_000_000


async def test_a_paged_tool_list_is_followed_as_it_changes(supervisor):
    echo = tool(supervisor, "s__echo")
    assert len(supervisor.tools("s")) > 10
    assert echo.metadata == {
        "mcp_server": "s",
        "read_only": True,
        "idempotent": False,
        "input_schema": {"type": "object"},
    }
    await call(supervisor, "s__learn", name="fresh")
    await until(lambda: "s__fresh" in status(supervisor).tools)
    assert (await call(supervisor, "s__fresh")).content == "fresh"
    assert tool(supervisor, "s__echo") is echo


async def test_tools_with_awkward_names_or_no_schema_can_all_be_called(tmp_path):
    names = ["a.b", "a/b", "a_b", "größe", "x" * 100, "x" * 101]
    listings = [*({"name": name} for name in names), {"name": "a_b"}, {"description": "nameless"}, 7]
    async with supervise(tmp_path, s=raw(env={"EXTRA_TOOLS": json.dumps(listings)})) as supervisor:
        tools = supervisor.tools("s")[-len(names) :]
        assert [await each.ainvoke({}) for each in tools] == names
        assert all(re.fullmatch(r"s__[\w-]{1,61}", each.name, re.ASCII) for each in tools)
        assert all(each.description and each.args == {} for each in tools)


IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}
TEXT_FILE = {"type": "resource", "resource": {"uri": "file:///a", "text": "hello"}}
BLOB = {"type": "resource", "resource": {"uri": "file:///b", "blob": "AAAA"}}
LINK = {"type": "resource_link", "uri": "file:///c", "name": "c.txt"}


async def test_results_give_the_model_text_and_clients_the_originals(supervisor):
    blocks = [IMAGE, AUDIO, TEXT_FILE, BLOB, LINK, {"type": "hologram"}]
    message = await call(
        supervisor, "s__answer", result={"content": [{"type": "text", "text": "Here:"}, *blocks]}
    )
    assert message.content.splitlines() == [
        "Here:",
        "[image: image/png, 4 bytes, passed to the client]",
        "[audio: audio/wav, 3 bytes, passed to the client]",
        "[resource file:///a]",
        "hello",
        "[resource file:///b: unknown type, 3 bytes, passed to the client]",
        "[link to resource file:///c, c.txt]",
        "[content of type hologram, passed to the client]",
    ]
    assert message.artifact == {"structured_content": None, "content": blocks}


@pytest.mark.parametrize(
    ("result", "text", "outcome"),
    [
        ({"structuredContent": {"n": 1}}, '{"n":1}', "success"),
        ({"content": [], "structuredContent": {"n": 1}, "isError": True}, '{"n":1}', "error"),
        ({"content": []}, "The tool returned no content.", "success"),
        ({"content": "bare"}, "bare", "success"),
        ("bare", 'MCP server "s" sent a malformed answer: "bare"', "error"),
    ],
)
async def test_a_result_without_text_blocks_still_says_something(supervisor, result, text, outcome):
    message = await call(supervisor, "s__answer", result=result)
    assert (message.content, message.status) == (text, outcome)
