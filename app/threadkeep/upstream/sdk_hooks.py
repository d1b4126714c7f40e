"""Takes over the parts of `langgraph_sdk` that call into LangGraph's own server.

That server may be installed beside us, for `langgraph dev`. It isn't running, so it must not be imported.
"""

import importlib
import os
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import httpx


def connect_clients(transport: httpx.AsyncBaseTransport) -> None:
    """Have `get_client()` use this transport when it is given no URL."""
    os.environ["__LANGGRAPH_DEFER_LOOPBACK_TRANSPORT"] = "true"
    vars(importlib.import_module("langgraph_sdk._async.client")).update(
        get_asgi_transport=lambda: lambda **_: transport,
        # It would keep an entry for every client that was ever made.
        _registered_transports=deque(maxlen=0),
    )


def provide_cache(get: Callable[..., Any], set_: Callable[..., Any], swr: Callable[..., Any]) -> None:
    modules: dict[str, Any] = sys.modules
    # Python's way to make an import fail.
    modules["langgraph_api.cache"] = None
    vars(importlib.import_module("langgraph_sdk.cache")).update(_cache_get=get, _cache_set=set_, _api_swr=swr)
