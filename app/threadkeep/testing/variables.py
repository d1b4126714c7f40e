"""Which environment variables a test's server gets: none that could reach production or cost money."""

import re
from collections.abc import Mapping
from importlib.util import find_spec

from threadkeep.secrets import is_secret
from threadkeep.settings.offline import NO_TRACES, model_key_names

_DROPPED = ("THREADKEEP_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", "PG")
_URL = re.compile(r"([a-z][\w+.-]*)://", re.IGNORECASE)
_LOOPBACK = "localhost,127.0.0.1,::1"

# Without these, AWS's client would take the real ones from the user's home folder.
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
# They only choose a model, which can't be made without them.
_NAMES_A_MODEL = re.compile(r"MODEL|DEPLOYMENT|API_VERSION|_REGION$")


def dummy(name: str, scheme: str | None = None) -> str:
    """Long enough for any secret, and different for each name. As a URL, its host can't exist."""
    label = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60]
    return (
        f"{scheme}://{label}.dummy-in-tests.invalid" if scheme else f"{label}-is-only-a-dummy-in-these-tests"
    )


def for_tests(name: str, value: str, *, is_from_a_file: bool = False) -> str | None:
    """What a server gets in place of this value. None to leave the variable out.

    Of a .env file even the rest is left out: it is production's, and a secret's name may not give it away.
    """
    if name.startswith(_DROPPED) or name.upper().endswith("_PROXY"):
        return None
    if url := _URL.match(value):
        return dummy(name, url[1])
    if is_secret(name, value):
        return value and dummy(name)
    return value if not is_from_a_file or _NAMES_A_MODEL.search(name) else None


def safe_environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: safe for name, value in variables.items() if (safe := for_tests(name, value)) is not None}


def pointing_at(model_server: str, given: Mapping[str, str]) -> dict[str, str]:
    """The variables that lead a server to the scripted model and nowhere else, then those of the test."""
    keys = [*model_key_names(), *(_AWS_KEYS if find_spec("langchain_aws") else ())]
    variables = {
        **{name: dummy(name) for name in keys},
        **NO_TRACES,
        "OPENAI_BASE_URL": f"{model_server}/v1",
        "OPENAI_API_BASE": f"{model_server}/v1",
        "ANTHROPIC_BASE_URL": model_server,
        "HTTP_PROXY": model_server,
        "HTTPS_PROXY": model_server,
        **given,
        "NO_PROXY": ",".join(filter(None, [_LOOPBACK, given.get("NO_PROXY"), given.get("no_proxy")])),
    }
    # Some clients read only the lower case.
    return variables | {name.lower(): variables[name] for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")}
