"""`threadkeep export` and `threadkeep import`."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from threadkeep.cli.api_client import ApiClient
from threadkeep.errors import StartupError


def export(args: Namespace) -> int:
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


def import_(args: Namespace) -> int:
    body = json.dumps(read_document(args.file), separators=(",", ":")).encode()
    thread = ApiClient.of(args).request("POST", "/threads/import", body)
    # The id alone on stdout, for scripts.
    print(thread["thread_id"])
    print(f"Imported as a new thread, which is {thread['status']}.", file=sys.stderr)
    return 0


def read_document(path: Path) -> Any:
    """Raises StartupError."""
    try:
        # From bytes, `json` tells UTF-8, UTF-16 and their byte order marks apart.
        return json.loads(path.read_bytes())
    except OSError as error:
        raise StartupError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise StartupError(
            f"{path} is cut short, damaged or not JSON ({error}). Export the thread again."
        ) from None
