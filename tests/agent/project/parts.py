import asyncio
from pathlib import Path

from langchain_core.tools import StructuredTool


def echo(text: str, times: int = 1) -> str:
    """Repeat the text."""
    return text * times


def touch(name: str = "touched") -> str:
    """Leave a file behind."""
    Path(name).touch()
    return "done"


def refund() -> str:
    """Pay the money back."""
    return "refunded"


def explode() -> str:
    """Fail."""
    raise RuntimeError("boom")


async def hang(name: str) -> str:
    """Leave a file behind, then wait to be cancelled."""
    Path(name).touch()
    await asyncio.Event().wait()
    return "never"


tools = [echo, touch, refund, explode, hang]


def news(request):
    rules = "".join(f"House rule {n} is confidential.\n" for n in range(40))
    return f"{rules}Messages so far: {len(request.messages)}"


def schema(request):
    if "break" in request.messages[-1].text:
        raise ConnectionError("the database is down")
    return f"As of message {len(request.messages)}: " + "".join(f"table_{n}(id) " for n in range(2000))


as_many_as_openai_takes = [StructuredTool.from_function(echo, name=f"echo{n}") for n in range(128)]
