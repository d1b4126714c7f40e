"""`threadkeep import`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from threadkeep.cli.api_client import ApiClient
from threadkeep.errors import StartupError


def run(args: Namespace) -> int:
    thread = ApiClient.of(args).request("POST", "/threads/import", _read(args.file))
    # The id alone on stdout, for scripts.
    print(thread["thread_id"])
    print(f"Imported as a new thread, which is {thread['status']}.", file=sys.stderr)
    return 0


def _read(path: Path) -> bytes:
    try:
        # From bytes, `json` tells UTF-8, UTF-16 and their byte order marks apart.
        return json.dumps(json.loads(path.read_bytes()), separators=(",", ":")).encode()
    except OSError as error:
        raise StartupError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise StartupError(
            f"{path} is cut short, damaged or not JSON ({error}). Export the thread again."
        ) from None
