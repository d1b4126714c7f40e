"""Tool names that every model provider accepts."""

import hashlib
import re

_LONGEST = 64
_LEGAL = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_LONGEST - 1}}}")
_DIGEST_LENGTH = 8


def tool_name(server: str, tool: str) -> str:
    """`server__tool`, or its nearest legal spelling with a digest of the original.

    It depends on no other tool, so a change in the list can't move a name, and with it a policy.
    """
    name = f"{server}__{tool}"
    # Otherwise server "a" with tool "b__c" and server "a__b" with tool "c" would share a name.
    splits_one_way = name.index("__") == len(server)
    if splits_one_way and _LEGAL.fullmatch(name):
        return name
    digest = hashlib.sha256(f"{len(server)}:{name}".encode()).hexdigest()[:_DIGEST_LENGTH]
    stem = re.sub(r"^(?=[0-9-])|[^A-Za-z0-9_-]", "_", name)
    return f"{stem[: _LONGEST - _DIGEST_LENGTH - 1]}_{digest}"
