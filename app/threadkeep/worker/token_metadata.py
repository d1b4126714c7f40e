"""The metadata that each token repeats. It holds the run's own, which a caller can make large."""

import orjson

from threadkeep import wire
from threadkeep.wire import Json

_MOST_BYTES = 4096
# Clients route tokens by these.
_KEPT_FIRST = ("langgraph_", "checkpoint_ns", "thread_id", "run_id")


class TokenMetadata:
    """As JSON, encoded once for all of a message's tokens."""

    def __init__(self, metadata: Json) -> None:
        text = wire.dumps(metadata)
        self.whole = orjson.Fragment(text)
        self.brief = self.whole if len(text) <= _MOST_BYTES else orjson.Fragment(wire.dumps(_brief(metadata)))
        """Without its largest entries, if it is large."""


def _brief(metadata: Json) -> Json:
    sizes = {key: len(wire.dumps({key: value})) for key, value in metadata.items()}
    own = {key for key in metadata if not str(key).startswith(_KEPT_FIRST)}
    kept, room = set(), _MOST_BYTES
    for key in sorted(metadata, key=lambda key: (key in own, sizes[key])):
        if (room := room - sizes[key]) < 0:
            break
        kept.add(key)
    return {key: value for key, value in metadata.items() if key in kept}
