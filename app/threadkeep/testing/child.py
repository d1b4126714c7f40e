"""Runs `threadkeep serve` for a test, with the project's model, sign-in and secrets replaced.

All of that is done here, to this one process. The server itself has no setting or route for any of it.
"""

import hmac
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

from dotenv.main import DotEnv
from langchain_core.embeddings import DeterministicFakeEmbedding
from starlette.requests import HTTPConnection

from threadkeep.agent.provider_traits import name_of
from threadkeep.auth.acting import LIFESPAN, Acting, acting
from threadkeep.auth.authentication import Authenticator
from threadkeep.auth.caller import Caller
from threadkeep.auth.user import User
from threadkeep.cli.entry import main
from threadkeep.secrets import is_secret
from threadkeep.settings.extending import merged, read_layers
from threadkeep.settings.loader import load_project, load_project_environment
from threadkeep.settings.project import Project
from threadkeep.settings.variables import variables_without_default
from threadkeep.store import vectors
from threadkeep.testing.model_server import TOOLS_PATH
from threadkeep.testing.servers import USER_HEADER, ChildOrders
from threadkeep.testing.variables import dummy, for_tests, safe_environment
from threadkeep.tools import effects
from threadkeep.tools.ledger import Entry
from threadkeep.upstream.chat_models import redirect_chat_models
from threadkeep.upstream.tool_runs import watch_tools


def serve(given: dict[str, Any]) -> None:
    orders = ChildOrders(**given)
    watch = partial(_watching, orders.model_server)
    redirect_chat_models(f"{orders.model_server}/v1", name_of)
    watch_tools(watch)
    keyed = effects.keyed

    @contextmanager
    def watched_once(entry: Entry) -> Iterator[None]:
        with keyed(entry), watch(entry.name, {}):
            yield

    with (
        patch.object(DotEnv, "parse", _without_real_values(DotEnv.parse)),
        patch.object(effects, "keyed", watched_once),
        patch.object(Authenticator, "caller", _signing_in(orders.secret)),
        patch("threadkeep.cli.serve.read_project", partial(_read_project, orders.env)),
    ):
        main(["serve", "--config", orders.project_file, "--port", str(orders.port)])


@contextmanager
def _watching(model_server: str, name: str, args: Any) -> Iterator[None]:
    def tell(moment: str) -> None:
        """Never returns if the test has planned a crash here."""
        body = json.dumps({"moment": moment, "name": name, "args": args}, default=repr, skipkeys=True)
        build_opener(ProxyHandler({})).open(model_server + TOOLS_PATH, body.encode()).close()

    tell("before")
    yield
    tell("after")


def _without_real_values(parse: Any) -> Any:
    """For whoever reads a .env file: the server, the project's own code or pydantic-settings."""

    def parse_for_tests(self: DotEnv) -> Iterator[tuple[str, str]]:
        for name, value in parse(self):
            safe = os.environ.get(name, for_tests(name, value or "", is_from_a_file=True))
            if safe is not None:
                yield name, safe

    return parse_for_tests


def _signing_in(secret: str) -> Any:
    """Takes the fixture's word for who is calling. What they may do is still up to the server's rules."""
    stock = Authenticator.caller

    async def caller(self: Authenticator, request: HTTPConnection, **options: Any) -> Caller:
        proof, _, user = request.headers.get(USER_HEADER, "").partition(" ")
        if not (self.enabled and hmac.compare_digest(proof.encode(), secret.encode())):
            return await stock(self, request, **options)
        # No user is the fixture itself, which sees everything, whatever the project's handlers say.
        found = Caller.of(User(fields)) if (fields := json.loads(user)) else LIFESPAN
        acting.set(Acting(found))
        return found

    return caller


def _read_project(own: dict[str, str], path: Path) -> Project:
    data = merged(read_layers(path)).data
    # So that the file loads where there is no .env, as in CI.
    _fill_in({name: dummy(name) for name in variables_without_default(data) if is_secret(name, "")})
    load_project_environment(path)
    _clean_environment(own)
    # A URL passes for a name or a key too.
    _fill_in({name: dummy(name, "https") for name in variables_without_default(_unused_parts(data))})
    project = load_project(path)
    # Again, since the file's own `env` has been loaded again.
    _clean_environment(own)
    project.warnings[:] = [text for text in project.warnings if "has another value in" not in text]

    project.approvals.notify.clear()
    if project.webhooks is not None:
        project.webhooks.approvals.clear()
        project.webhooks.runs.clear()
    if (index := project.store.index) and "." not in index.embed.partition(":")[0]:
        stand_in = DeterministicFakeEmbedding(size=index.dims)
        patch.object(vectors, "ensure_embeddings", lambda name: stand_in).start()
    return project


def _clean_environment(own: dict[str, str]) -> None:
    safe = safe_environment(os.environ) | own
    os.environ.clear()
    os.environ.update(safe)


def _fill_in(variables: dict[str, str]) -> None:
    os.environ.update({name: value for name, value in variables.items() if not os.environ.get(name)})


def _unused_parts(data: dict[str, Any]) -> list[Any]:
    """Of the project file, those whose values make no difference to a test."""
    agents, approvals, auth = (_mapping(data.get(key)) for key in ("agents", "approvals", "auth"))
    models = [_mapping(agent).get(key) for agent in agents.values() for key in ("model", "fallback_model")]
    return [models, auth.get("api_keys"), auth.get("jwt"), approvals.get("notify"), data.get("webhooks")]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
