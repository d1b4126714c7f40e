"""The thread protocol's events in the event log. The name holds the envelope, so the data can be packed."""

from typing import Any, NamedTuple

import orjson

from threadkeep import wire

MARK = "@"


class Envelope(NamedTuple):
    channel: str
    namespace: list[str]
    timestamp: int
    node: str | None = None
    within: tuple[dict[str, Any], str] | None = None
    """An object, and the key at which the stored data belongs in it. Only a top level can be packed."""

    def name(self) -> str:
        return MARK + wire.dumps(list(self)).decode()


def envelope_of(name: str) -> Envelope:
    return Envelope(*orjson.loads(name[1:]))
