import socket

import pytest

from support.core import project


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:2024"}, 200),
        ({"Host": "[::1]:2024"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "http://localhost:5173"}, 200),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://localhost.elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_without_auth_only_local_hosts_and_origins_are_served(server, headers, status):
    reply = server.http.post("/threads", headers=headers)
    assert reply.status_code == status
    assert reply.headers.get("access-control-allow-origin") == (
        headers.get("Origin") if status == 200 else None
    )


def refusal(server):
    assert server.launch().process.wait(60) == 1
    assert "Traceback" not in server.log
    return server.log


def test_without_auth_a_public_address_is_refused(serve):
    assert "THREADKEEP_ALLOW_NO_AUTH" in refusal(serve(project(), args=["--host", "0.0.0.0"], start=False))


def test_an_unreachable_database_gets_one_line_without_the_password(serve):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql+asyncpg://ann:hunter2@127.0.0.1:{unused.getsockname()[1]}/db"
        [line] = refusal(serve(project(), database=url, start=False)).splitlines()
    assert "Can't connect to PostgreSQL at 127.0.0.1" in line and "hunter2" not in line
