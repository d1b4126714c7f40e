"""Tell a secret by its name, in the configs that callers send."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_SECRET = re.compile(
    r"(?:^|[\W_])(?:api_?key|key|token|secret|password|passwd|auth|authorization|credentials?|cookie)$"
    r"|secret|password|^__|^langgraph_auth_",
    re.IGNORECASE,
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


@lru_cache(maxsize=1024)
def is_secret(name: str) -> bool:
    return _SECRET.search(_CAMEL_HUMP.sub("_", name)) is not None


def without_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _within(value) for name, value in values.items() if not is_secret(str(name))}


def _within(value: Any) -> Any:
    if type(value) is list:
        return [_within(item) for item in value]
    return without_secrets(value) if type(value) is dict else value
