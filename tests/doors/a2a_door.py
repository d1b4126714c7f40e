"""Asking and answering through A2A, with the official client."""

import asyncio
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
from a2a.client import A2AClientError, ClientConfig, create_client
from a2a.types import SendMessageRequest
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict


@asynccontextmanager
async def connected(server, key, assistant, *, streaming=False):
    async with httpx.AsyncClient(headers={"x-api-key": key}, timeout=60, trust_env=False) as http:
        config = ClientConfig(httpx_client=http, streaming=streaming)
        yield await create_client(f"{server.url}/a2a/{assistant}", config)


def message(*parts, configuration=None, **fields):
    """A string stands for a text part."""
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    said = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": parts, **fields}
    return ParseDict({"message": said, "configuration": configuration or {}}, SendMessageRequest())


async def send(client, *parts, **fields):
    """The task, as JSON, from a client that doesn't stream."""
    [event] = [event async for event in client.send_message(message(*parts, **fields))]
    return MessageToDict(event.task)


def questions(task):
    return [part["data"] for part in task["status"]["message"]["parts"] if "data" in part]


def ask(server, key, assistant, text):
    """The thread's id and the pending interrupt's, once the task has paused."""

    async def asking():
        async with connected(server, key, assistant) as client:
            return await send(client, text)

    task = asyncio.run(asking())
    assert task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED", task
    return task["contextId"], questions(task)[0]["interrupt_id"]


def answer(server, key, assistant, thread_id, interrupt_id, decision):
    """Whether this answer was taken."""

    async def answering():
        async with connected(server, key, assistant) as client:
            part = {"data": {"interrupt_id": interrupt_id, "resume": decision}}
            await send(client, part, contextId=str(thread_id))

    try:
        asyncio.run(answering())
    except (UnsupportedOperationError, TaskNotFoundError, InvalidParamsError):
        return False
    except A2AClientError as error:
        if "HTTP Error 403" not in str(error):
            raise
        return False
    return True
