"""`compare` measures and reports; `show` reports what an earlier `compare` saved."""

import argparse
import json
from dataclasses import asdict

from benchmarks.compare import chart, peers, rounds, table
from benchmarks.compare.figures import Results
from benchmarks.database import throwaway_cluster
from benchmarks.report import conditions, save


def compare(args: argparse.Namespace) -> int:
    versions = peers.prepare() if args.peers else {}
    with throwaway_cluster() as cluster:
        results = Results(conditions(cluster) | versions)
        rounds.run(cluster, results, args.only, args.rounds, args.peer_rounds if args.peers else 0)
    save(args.json, asdict(results))
    return _report(results, args)


def show(args: argparse.Namespace) -> int:
    if not args.json.exists():
        raise SystemExit(f"{args.json} doesn't exist. Run `scripts/benchmark compare` first.")
    return _report(Results(**json.loads(args.json.read_text(encoding="utf-8"))), args)


def _report(results: Results, args: argparse.Namespace) -> int:
    print(table.render(results))
    (args.chart or args.json.with_suffix(".svg")).write_text(chart.render(results), encoding="utf-8")
    return 1 if results.failures else 0
