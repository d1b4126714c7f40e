"""Finds the statements that read many rows, from the plans that PostgreSQL logs as it runs them.

The plans are those of the server's real statements, prepared ones and functions' bodies included.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.database import Cluster, Database

_SETTINGS = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_analyze": "on",
    "auto_explain.log_timing": "off",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_format": "json",
}
_LOGGED_PLAN = re.compile(r"plan:\n(\t\{\n.*?\n\t\})\n", re.DOTALL)


@dataclass(frozen=True, order=True)
class Scan:
    rows: int
    how: str


@contextmanager
def widest_scans(cluster: Cluster, database: Database) -> Iterator[dict[str, Scan]]:
    """Afterwards, the result maps each statement of the connections opened meanwhile to its widest scan."""
    for name, value in _SETTINGS.items():
        database.sql(f"ALTER DATABASE {database.name} SET {name} = '{value}'")
    start = cluster.folder.log.stat().st_size
    widest: dict[str, Scan] = {}
    yield widest
    for text in _LOGGED_PLAN.findall(cluster.folder.log.read_bytes()[start:].decode(errors="replace")):
        logged = json.loads(text)
        statement = " ".join(logged["Query Text"].split())
        widest[statement] = max([widest.get(statement, Scan(0, "")), *_scans(logged["Plan"])])
    if not widest:
        raise SystemExit(f"PostgreSQL logged no plans in {cluster.folder.log}.")


def _scans(node: dict[str, Any]) -> Iterator[Scan]:
    if "Relation Name" in node and node["Node Type"].endswith("Scan"):
        dropped = node.get("Rows Removed by Filter", 0) + node.get("Rows Removed by Index Recheck", 0)
        rows = round((node["Actual Rows"] + dropped) * node["Actual Loops"])
        yield Scan(rows, f"{node['Node Type']} on {node.get('Index Name', node['Relation Name'])}")
    for child in node.get("Plans", []):
        yield from _scans(child)
