"""What the supervisor's tests share."""

import asyncio
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID, uuid4

import psutil

from threadkeep.graphs.scope import current_scope
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.settings.mcp import McpServerConfig

RAW_SERVER = str(Path(__file__).with_name("raw_server.py"))
SDK_SERVER = str(Path(__file__).with_name("sdk_server.py"))


def raw(**settings):
    return {"command": sys.executable, "args": ["-S", RAW_SERVER], **settings}


def supervise(root, **servers):
    return Supervisor({name: McpServerConfig.model_validate(entry) for name, entry in servers.items()}, root)


def tool(supervisor, name):
    (found,) = [tool for tool in supervisor.tools(name.partition("__")[0]) if tool.name == name]
    return found


def tool_call(name, arguments):
    return {"type": "tool_call", "id": "call-1", "name": name, "args": arguments}


async def call(supervisor, name, /, **arguments):
    return await tool(supervisor, name).ainvoke(tool_call(name, arguments))


async def call_json(supervisor, name, /, **arguments):
    return json.loads((await call(supervisor, name, **arguments)).content)


def status(supervisor, name="s"):
    (found,) = [status for status in supervisor.statuses() if status.name == name]
    return found


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


async def begin(supervisor, root, name, gate):
    """Start a call that lasts until the file `gate` exists, and wait until the server has it."""
    task = asyncio.create_task(call(supervisor, name, gate=gate))
    await until((root / f"{gate}.entered").exists)
    return task


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass
class Person:
    """The scope of one run, whose questions the test answers."""

    run_id: UUID = field(default_factory=uuid4)
    questions: list = field(default_factory=list)
    answers: asyncio.Queue = field(default_factory=asyncio.Queue)
    schema: dict | None = None

    async def ask(self, question, response_schema, seconds):
        self.questions.append(question)
        self.schema = response_schema
        return await asyncio.wait_for(self.answers.get(), seconds)

    def runs(self, work):
        token = current_scope.set(self)
        try:
            return asyncio.create_task(work)
        finally:
            current_scope.reset(token)
