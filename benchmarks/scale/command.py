"""Runs the chosen parts, and prints each figure beside its target."""

import argparse
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict

import aiohttp
import psycopg

from benchmarks.database import Cluster, throwaway_cluster
from benchmarks.report import conditions, described, markdown, save
from benchmarks.scale import agent, footprint, loaded, network, outside, pace, processes, storage
from benchmarks.scale.findings import FULL, QUICK, Finding, Sizes

PARTS: dict[str, Callable[[Cluster, Sizes], Awaitable[list[Finding]]]] = {
    "idle": footprint.idle,
    "start": processes.start,
    "agent": agent.agent,
    "outside": outside.outside,
    "workers": processes.workers,
    "round_trips": network.round_trips,
    "slow_commits": network.slow_commits,
    "streams": footprint.streams,
    "pace": pace.pace,
    "loaded": loaded.loaded,
    "events": storage.events,
    "storage": storage.checkpoints,
    "files": storage.files,
    "memory": footprint.memory,
}
# These count only bytes, and take the longest, so they run side by side once the timed parts are done.
_UNTIMED = ("events", "storage", "files", "memory")


def scale(args: argparse.Namespace) -> int:
    sizes = QUICK if args.quick else FULL
    found: dict[str, list[Finding]] = {}
    groups = [[name] for name in args.only if name not in _UNTIMED]
    groups.append([name for name in args.only if name in _UNTIMED])
    with throwaway_cluster() as cluster:
        facts = conditions(cluster)
        for group in groups:
            # A part exits on a wrong answer, which shouldn't cost the other parts' figures.
            try:
                asyncio.run(_run_together(group, cluster, sizes, found))
            except (SystemExit, aiohttp.ClientError, psycopg.Error, OSError) as error:
                print(f"{', '.join(group)} failed: {error!r}", file=sys.stderr)
    findings = [finding for name in args.only for finding in found.get(name, [])]
    failed = [name for name in args.only if name not in found]
    print(f"Measured with: {described(facts)}.\n")
    print(markdown(["figure", "measured", "target", "result", "detail"], [one.row() for one in findings]))
    if args.quick:
        print("\nThe targets are meant for the full sizes, not for --quick.")
    if failed:
        print(f"\nNot finished: {', '.join(failed)}.")
    saved = {"conditions": facts, "sizes": asdict(sizes), "failed": failed}
    save(args.json, saved | {"findings": [asdict(one) for one in findings]})
    return 1 if failed else 0


async def _run_together(
    names: Sequence[str], cluster: Cluster, sizes: Sizes, found: dict[str, list[Finding]]
) -> None:
    async def run(name: str) -> None:
        began = time.monotonic()
        found[name] = await PARTS[name](cluster, sizes)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
        for finding in found[name]:
            print(f"  {'  '.join(finding.row())}", file=sys.stderr)

    await asyncio.gather(*map(run, names))
