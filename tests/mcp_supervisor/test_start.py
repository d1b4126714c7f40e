import asyncio
import os
import shlex
import sys

import pytest
from pydantic import ValidationError

from mcp_supervisor.helpers import (
    RAW_SERVER,
    SDK_SERVER,
    alive,
    call,
    call_json,
    lines,
    raw,
    status,
    supervise,
    until,
)
from threadkeep.errors import CallNotSent, Conflict, NotFound, StartupError
from threadkeep.mcp.stdio import plan_launch
from threadkeep.settings.mcp import McpServerConfig


async def test_a_server_built_on_the_sdk_answers(tmp_path):
    async with supervise(
        tmp_path, s={"command": sys.executable, "args": [SDK_SERVER, "stdio"]}
    ) as supervisor:
        message = await call(supervisor, "s__add", a=2, b=3)
        assert (message.content, message.status, message.tool_call_id) == ("5", "success", "call-1")
        assert message.artifact == {"structured_content": {"result": 5}, "content": []}
        assert (await call(supervisor, "s__add", a="two")).status == "error"
        pid = status(supervisor).pid
    assert not alive(pid)
    assert status(supervisor).state == "stopped"


async def test_servers_start_in_parallel(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    # Each waits until the other has been started.
    a, b = raw(cwd="a", env={"START_GATE": "../b/starts"}), raw(cwd="b", env={"START_GATE": "../a/starts"})
    async with supervise(tmp_path, a=a, b=b) as supervisor:
        assert [(s.state, s.restarts) for s in supervisor.statuses()] == [("ready", 0), ("ready", 0)]


async def test_bad_servers_explain_themselves_and_leave_the_good_one_working(tmp_path):
    (tmp_path / "early").mkdir()
    (tmp_path / "early/broken").touch()
    (tmp_path / "text").write_text("not a program")
    (tmp_path / "text").chmod(0o755)
    servers = {
        "missing": {"command": "no-such-program"},
        "early": raw(cwd="early"),
        "empty": raw(env={"NO_TOOLS": 1}),
        "homeless": raw(cwd="nowhere"),
        "text": {"command": "./text"},
    }
    async with supervise(tmp_path, good=raw(), **servers) as supervisor:
        errors = {name: status(supervisor, name).last_error for name in servers}
        assert '"no-such-program" was not found' in errors["missing"]
        assert "exited with code 1" in errors["early"]
        assert "cannot open the database" in errors["early"]
        assert "offers no tools" in errors["empty"]
        assert "nowhere doesn't exist" in errors["homeless"]
        assert "Exec format error" in errors["text"]
        assert {status(supervisor, name).state for name in servers} == {"failed"}
        assert len(lines(tmp_path / "early/starts")) >= 3
        assert supervisor.unavailable("early") == 'MCP server "early" exited with code 1.'
        assert supervisor.unavailable("good") is None
        assert supervisor.ready()
        assert await call_json(supervisor, "good__echo", a=1) == {"a": 1}


async def test_a_start_that_hangs_is_reported_and_tried_again(tmp_path):
    async with supervise(tmp_path, s=raw(env={"START_GATE": "gate"}, start_timeout=1)) as supervisor:
        await until(lambda: "warming up" in (status(supervisor).last_error or ""))
        assert "wasn't ready within 1 s" in supervisor.unavailable("s")
        (tmp_path / "gate").touch()
        await until(lambda: supervisor.tools("s"))


async def test_a_required_server_fails_the_start_and_nothing_is_left_running(tmp_path):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/broken").touch()
    with pytest.raises(
        StartupError, match=r'(?s)"bad" exited with code 1.*cannot open the database.*required'
    ):
        async with supervise(tmp_path, good=raw(), bad=raw(cwd="bad", required=True)):
            pass
    assert not any(alive(int(pid)) for pid in lines(tmp_path / "starts"))


async def test_a_start_that_is_cancelled_leaves_nothing_running(tmp_path):
    starting = asyncio.create_task(supervise(tmp_path, s=raw(env={"START_GATE": "never"})).__aenter__())
    (pid,) = await until(lambda: lines(tmp_path / "starts"))
    starting.cancel()
    await asyncio.wait([starting])
    assert not alive(int(pid))


async def test_a_child_sees_its_own_environment_and_none_of_our_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://ours")
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    (tmp_path / "more.env").write_text("FROM_FILE=1\nPORT=1")
    async with supervise(tmp_path, s=raw(env={"PORT": 8080}, envFile="more.env")) as supervisor:
        seen = await call_json(supervisor, "s__inspect")
    assert not {"DATABASE_URL", "OPENAI_API_KEY", "PYTEST_CURRENT_TEST"} & seen["env"].keys()
    assert (seen["env"]["PORT"], seen["env"]["FROM_FILE"]) == ("8080", "1")
    assert seen["env"]["PATH"] == os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    assert seen["cwd"] == str(tmp_path.resolve())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_env_file_is_read_however_its_editor_saved_it(tmp_path, encoding):
    (tmp_path / "more.env").write_bytes("KEY=cl\u00e9\r\nRAW=${HOME}\r\n".encode(encoding))
    config = McpServerConfig(command=sys.executable, env_file="more.env")
    assert plan_launch(sys.executable, config, tmp_path).own_env == {"KEY": "cl\u00e9", "RAW": "${HOME}"}


def test_an_env_file_that_is_not_text_is_named_as_the_cause(tmp_path):
    (tmp_path / "more.env").write_bytes("KEY=cl\u00e9".encode("latin-1"))
    config = McpServerConfig(command=sys.executable, env_file="more.env")
    with pytest.raises(CallNotSent, match=r"more\.env:1: this is not UTF-8"):
        plan_launch(sys.executable, config, tmp_path)


async def test_a_secret_that_a_child_prints_is_shown_by_its_name(tmp_path):
    (tmp_path / "broken").touch()
    async with supervise(tmp_path, s=raw(env={"DB_PASSWORD": "hunter22"})) as supervisor:
        shown = status(supervisor).model_dump_json()
    assert "cannot open the database: ${DB_PASSWORD}" in shown
    assert "hunter22" not in shown


async def test_entries_pasted_from_other_clients_work(tmp_path):
    servers = {
        "cline": raw(
            disabled=False, autoApprove=["echo"], timeout=60, transportType="stdio", disabledTools=["crash"]
        ),
        "cursor": {"type": "stdio", "command": shlex.join([sys.executable, RAW_SERVER])},
        "off": raw(disabled=True, required=True),
    }
    async with supervise(tmp_path, **servers) as supervisor:
        assert [s.state for s in supervisor.statuses()] == ["ready", "ready", "disabled"]
        assert "cline__crash" not in status(supervisor, "cline").tools
        with pytest.raises(Conflict):
            await supervisor.restart("off")
        with pytest.raises(NotFound, match='Did you mean "cursor"'):
            await supervisor.restart("cursr")
    remote = McpServerConfig.model_validate(
        {"serverUrl": "http://x/", "type": "streamableHttp", "timeout": 60000}
    )
    assert (remote.type, remote.timeout) == ("http", 60)


@pytest.mark.parametrize(
    "entry",
    [
        {},
        {"command": "x", "url": "http://x"},
        {"url": "ftp://x"},
        {"command": "x", "type": "sse"},
        {"comand": "x"},
    ],
)
def test_an_entry_that_makes_no_sense_is_rejected(entry):
    with pytest.raises(ValidationError):
        McpServerConfig.model_validate(entry)
