import socket

import pytest

from support.core import texts


def message(content):
    return b'{"assistant_id": "box", "input": {"value": %b}}' % content


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (message(rb'"\ud800"'), "surrogate"),
        (message(b"NaN"), "NaN is not a finite number"),
        (message(b"1e999"), "not a finite number"),
        (message(b"1" + b"0" * 30), "64-bit"),
        (message(b"[" * 300 + b"]" * 300), "100 levels"),
        (message(b"[" * 100_000 + b"]" * 100_000), "100 levels"),
        (message(b'"\xff"'), "not valid JSON"),
        (b'{"assistant_id": "box", "metadata": {"a": "\\u0000"}}', "U+0000"),
        (b'{"assistant_id": "box", "stream_mode": "everything"}', "stream_mode"),
        (b"[]", "dictionary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_cannot_be_kept_is_refused_with_its_cause(server, body, cause):
    thread = server.thread()
    refused = server.http.post(f"/threads/{thread}/runs/wait", content=body)
    assert (refused.status_code, cause in refused.json()["message"]) == (422, True), refused.text
    assert server.get(f"/threads/{thread}/runs") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_saved_by_any_editor_is_read_the_same(server, encoding):
    body = '{"assistant_id": "box",\r\n"input": {"value": "žluť 🐎"}}'.encode(encoding)
    assert server.http.post("/runs/wait", content=body).json() == {"value": "žluť 🐎"}


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as raw:
        raw.sendall(b"POST /threads HTTP/1.1\r\nHost: localhost\r\nContent-Length: 50000000\r\n\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 413")
    assert server.http.post("/threads", content=(b" " * 2**20 for _ in range(33))).status_code == 413


def test_a_ten_megabyte_image_nul_and_deep_json_come_back_as_sent(server):
    thread, image = (
        server.thread(),
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 14_000_000}},
    )
    content = [{"type": "text", "text": "a\0b"}, image]
    server.wait(thread, "echo", {"messages": [{"role": "user", "content": content}]})
    assert texts(server.get(f"/threads/{thread}")["values"]) == [content, "re: a\0b"]

    deep = "\0"
    for _ in range(95):
        deep = [deep]
    thread = server.thread()
    assert server.wait(thread, "box", {"value": deep}) == {"value": deep}
    assert server.get(f"/threads/{thread}/state")["values"] == {"value": deep}
    assert server.post("/threads/search", {"values": {"value": "nothing"}}) == []


@pytest.mark.parametrize(("make", "value"), [("nul", "a\0b"), ("nan", None), ("float", 1e20)])
def test_odd_state_is_stored(server, make, value):
    thread = server.thread()
    assert server.wait(thread, "box", {"make": make})["value"] == value
    stored = server.get(f"/threads/{thread}/state")["values"]["value"]
    assert (stored, type(stored)) == (value, type(value))


@pytest.mark.parametrize("make", ["lock", "huge"])
def test_state_that_cannot_be_stored_fails_the_run_by_name_and_the_thread_lives(server, make):
    thread = server.thread()
    error = server.wait(thread, "box", {"make": make})["__error__"]
    assert (error["error"], '"value"' in error["message"]) == ("UnstorableState", True)
    assert server.wait(thread, "box", {"make": "", "value": 1})["value"] == 1
