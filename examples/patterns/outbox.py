"""The patterns' side effect: a line in a file, where a real project would call a mail or payment service."""

import json
from pathlib import Path

FILE = Path(__file__).with_name("outbox.jsonl")


def send(kind: str, **fields: object) -> None:
    with FILE.open("a", encoding="utf-8") as out:
        out.write(json.dumps({"kind": kind, **fields}, ensure_ascii=False) + "\n")
