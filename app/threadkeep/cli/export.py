"""`threadkeep export`."""

import json
import os
from argparse import Namespace

from threadkeep.cli.api_client import ApiClient
from threadkeep.errors import StartupError


def run(args: Namespace) -> int:
    document = ApiClient.of(args).request("GET", f"/threads/{args.thread}/export")
    try:
        # ASCII, which no editor can misread. Only for its owner, since it holds a conversation.
        with open(args.file, "w", encoding="ascii", opener=_private) as file:
            file.write(f"{json.dumps(document, indent=1)}\n")
    except OSError as error:
        raise StartupError(f"Can't write {args.file}: {error.strerror}. Name another file.") from None
    print(f"Wrote {args.file}. It holds the whole conversation, so mind whom you give it to.")
    return 0


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
