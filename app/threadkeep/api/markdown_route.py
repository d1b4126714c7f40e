"""The route from which the console gets a text's Markdown tokens. It is no part of the public API."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from fastapi import Request, Response

from threadkeep import wire
from threadkeep.api import markdown
from threadkeep.api.routing import api_of, new_router
from threadkeep.errors import Invalid, TooLarge

_MOST_TEXTS = 200
_MOST_CHARACTERS = 200_000
_MOST_BYTES = 1_300_000
_REST_PER_SECOND_OF_WORK = 3

router = new_router("Console")
# Not the loop's own threads, which graphs' nodes can fill.
_THREAD = ThreadPoolExecutor(1, "markdown")


@router.post("/markdown", include_in_schema=False)
async def parse_markdown(request: Request) -> Response:
    api = api_of(request)
    # A streaming answer asks several times a second, and mustn't use up the requests that Approve needs.
    caller = await api.authenticator.caller(request, counted=False)
    if int(request.headers.get("content-length", 0)) > _MOST_BYTES:
        raise TooLarge(f"The body is larger than {_MOST_BYTES} bytes.")
    loop = asyncio.get_running_loop()
    texts = _texts_in(await request.json())
    with ExitStack() as turn:
        await api.markdown_turns.take(caller, 1, turn)
        body, seconds = await loop.run_in_executor(_THREAD, _timed_parse, texts)
        # The thread shares the GIL with the loop. So the next turn waits, though this reply doesn't.
        loop.call_later(seconds * _REST_PER_SECOND_OF_WORK, turn.pop_all().close)
    return Response(body, media_type="application/json")


def _texts_in(body: object) -> list[str]:
    texts = body.get("texts") if isinstance(body, dict) else None
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise Invalid("`texts` must be a list of strings.")
    if len(texts) > _MOST_TEXTS or sum(map(len, texts)) > _MOST_CHARACTERS:
        raise TooLarge(f"Send at most {_MOST_TEXTS} texts, with {_MOST_CHARACTERS} characters in all.")
    return texts


def _timed_parse(texts: list[str]) -> tuple[bytes, float]:
    started = time.thread_time()
    return wire.dumps(markdown.parse(texts)), time.thread_time() - started
