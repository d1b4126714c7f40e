"""What both commands print and save."""

import json
import os
import platform
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.database import Cluster

RESULTS = Path(__file__).parent / "results"


def number(value: float) -> str:
    """About three digits: more would be noise."""
    size = abs(value)
    decimals = 0 if size >= 100 or isinstance(value, int) else 1 if size >= 10 else 2
    return f"{value:,.{decimals}f}"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def conditions(cluster: Cluster) -> dict[str, str]:
    return {
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "system": f"{platform.system()} {platform.machine()}",
        "cores": str(os.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "load at the start": f"{os.getloadavg()[0]:.1f}",
        "PostgreSQL": f"{cluster.admin.value('SHOW server_version').split()[0]} with fsync on",
        "Python": platform.python_version(),
        **{package: version(package) for package in ("threadkeep", "langgraph")},
    }


def described(facts: dict[str, str]) -> str:
    return "; ".join(f"{name} {value}" for name, value in facts.items())


def save(path: Path, results: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
