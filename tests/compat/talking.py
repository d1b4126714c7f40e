from contextlib import contextmanager

import httpx
import pytest


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(values):
    return [message["content"] for message in values["messages"]]


@contextmanager
def refused(status, match=None):
    with pytest.raises(httpx.HTTPStatusError, match=match) as caught:
        yield
    assert caught.value.response.status_code == status
