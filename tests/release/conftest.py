"""One upgrade for each release, which the tests share: the release stores, and this code takes over."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from release.client import as_user
from release.reading import READS
from release.releases import RELEASES, install
from release.storing import store_everything
from support.model import ScriptedModel
from support.receiver import Receiver

PROJECT = {path.name: path for path in (Path(__file__).parent / "project").glob("*.*")}


@pytest.fixture(scope="session", params=RELEASES, ids=lambda commit: commit[:7])
def release_python(request):
    return install(request.param)


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def receiver():
    with Receiver() as listening:
        yield listening


def _signed_in(server):
    server.wait_until_serving().http.headers.update(as_user("ann"))
    return server


@pytest.fixture(scope="session")
def upgrade(release_python, serve_session, new_database, model, receiver):
    """A database that the release has filled and left, and each version's replies to the same reads."""
    env = {
        "TEST_MODEL_URL": model.url,
        "TEST_RECEIVER_URL": receiver.url,
        "TEST_WEBHOOK_SECRET": "a-webhook-secret-0123456789",
    }
    old = serve_session(PROJECT, env=env, database=new_database(migrated=False), start=False)
    # Both versions read through `--role api`, which runs nothing, so the data holds still between them.
    old_api, new_api = (serve_session(like=old, args=["--role", "api"], start=False) for _ in range(2))
    for server in (old, old_api):
        server.python = release_python
        server.launch()

    stored = store_everything(_signed_in(old), _signed_in(old_api), model)
    before = {read: read(old_api, stored) for read in READS}
    openapi = old_api.get("/openapi.json")
    old_api.stop()

    _signed_in(new_api.launch())
    after = {read: read(new_api, stored) for read in READS}
    new_api.stop()
    return SimpleNamespace(old=old, stored=stored, before=before, after=after, old_openapi=openapi)


@pytest.fixture(scope="session")
def stored(upgrade):
    return upgrade.stored


@pytest.fixture(scope="session")
def server(upgrade, serve_session):
    """This code, on what the release left."""
    current = serve_session(like=upgrade.old, start=False)
    yield _signed_in(current.launch())
    # Now, or it would keep working through the next release's tests.
    current.kill()
