"""Which environment variables a test's server gets: none that could reach production or cost money."""

import re
from collections.abc import Mapping
from importlib.util import find_spec

from threadkeep.secrets import is_secret

_DROPPED = ("THREADKEEP_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", "PG")
_URL = re.compile(r"([a-z][\w+.-]*)://", re.IGNORECASE)
_LOOPBACK = "localhost,127.0.0.1,::1"

# What each provider's class wants before it can be made. Only for the installed ones, since a project may
# choose its provider by the keys that it finds.
_KEYS = {
    "langchain_anthropic": ["ANTHROPIC_API_KEY"],
    "langchain_aws": ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    "langchain_cohere": ["COHERE_API_KEY"],
    "langchain_deepseek": ["DEEPSEEK_API_KEY"],
    "langchain_fireworks": ["FIREWORKS_API_KEY"],
    "langchain_google_genai": ["GOOGLE_API_KEY"],
    "langchain_groq": ["GROQ_API_KEY"],
    "langchain_mistralai": ["MISTRAL_API_KEY"],
    "langchain_openai": ["OPENAI_API_KEY"],
    "langchain_openrouter": ["OPENROUTER_API_KEY"],
    "langchain_together": ["TOGETHER_API_KEY"],
    "langchain_xai": ["XAI_API_KEY"],
}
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
    keys = {name: dummy(name) for package, names in _KEYS.items() if find_spec(package) for name in names}
    variables = keys | {
        "OPENAI_BASE_URL": f"{model_server}/v1",
        "OPENAI_API_BASE": f"{model_server}/v1",
        "ANTHROPIC_BASE_URL": model_server,
        # The first of the names that LangSmith tries, so it wins over what the project's code sets.
        "LANGSMITH_TRACING_V2": "false",
        "OTEL_SDK_DISABLED": "true",
        "HTTP_PROXY": model_server,
        "HTTPS_PROXY": model_server,
        **given,
        "NO_PROXY": ",".join(filter(None, [_LOOPBACK, given.get("NO_PROXY"), given.get("no_proxy")])),
    }
    # Some clients read only the lower case.
    return variables | {name.lower(): variables[name] for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")}
