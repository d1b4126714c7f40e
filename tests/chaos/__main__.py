"""Three replicas hold conversations while processes and the database fail."""

import argparse
import math
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import httpx

from chaos.checks import breaches
from chaos.conversation import Breach, Conversation
from chaos.faults import Faults
from desk import driver as desk
from desk.machine import GRAPHS, Machine
from support.model import ScriptedModel, call, text_of
from support.relay import DatabaseRelay
from support.server import Server, until
from threadkeep.cluster.private import private_cluster

LEASE_SECONDS = 2
USERS_AT_ONCE = 16
STEPS = 40
ASSISTANTS = ["clerk", "ordinary"]


def clerk(body):
    asked = next(text_of(message) for message in reversed(body["messages"]) if message["role"] == "user")
    what, order = asked.split()
    if body["messages"][-1]["role"] == "user" and what in ("refund", "look"):
        return call("refund", order=order) if what == "refund" else call("notes__list_notes")
    return f"{asked}: " + "and so on " * 5


def start_replicas(stack, folder, env):
    """Returns them, and by replica the relay through which it reaches the database."""
    shutil.copytree(Path(__file__).with_name("project"), folder / "project")
    database = stack.enter_context(private_cluster(folder / "data"))
    relays = {}
    for number in range(3):
        relay = stack.enter_context(DatabaseRelay(database))
        through = {**env, "DATABASE_URL": relay.url}
        replica = Server(folder / "project", database, through, log_name=f"replica-{number}.log")
        stack.callback(replica.launch().stop)
        relays[replica] = relay
    return [replica.wait_until_serving() for replica in relays], relays


def run(seed, count, folder, *, fence):
    """Returns the breaches."""
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel(clerk))
        env = {
            "PYTHON": sys.executable,
            "MODEL_URL": model.url,
            "CHAOS_WITHOUT_FENCE": "" if fence else "1",
            "THREADKEEP_LEASE": str(LEASE_SECONDS),
            "THREADKEEP_MAX_ATTEMPTS": "100",
            "THREADKEEP_DRAIN_TIMEOUT": "400ms",
            "THREADKEEP_STREAM_HEARTBEAT": "500ms",
        }
        replicas, relays = start_replicas(stack, folder, env)
        faults = Faults(relays, folder / "data", random.Random(seed), LEASE_SECONDS)
        http = stack.enter_context(httpx.Client(timeout=2, trust_env=False))
        urls = [replica.url for replica in replicas]
        conversations = [
            Conversation(http, urls, random.Random(f"{seed}-{n}"), f"o{n}", ASSISTANTS[n % 2])
            for n in range(count)
        ]
        with ThreadPoolExecutor(USERS_AT_ONCE) as pool:
            held, share = [], math.ceil(count / len(faults.kinds))
            # Some before each strike, so that even a short run meets every kind of fault.
            for _ in faults.kinds:
                faults.settle()
                held += [pool.submit(one.hold) for one in conversations[len(held) : len(held) + share]]
                time.sleep(0.3)
                faults.strike()
            while wait(held, timeout=0.5).not_done:
                faults.strike()
        faults.settle()
        found, whole = [], []
        for conversation, future in zip(conversations, held, strict=True):
            try:
                future.result()
                whole.append(conversation)
            except Breach as breach:
                found.append(f"{breach} (thread {conversation.thread})")
        until(lambda: all(replica.http.get("/ready").is_success for replica in replicas))
        found += breaches(whole, replicas, faults)
        [(runs, repeated)] = replicas[0].sql("SELECT count(*), count(*) FILTER (WHERE attempt > 1) FROM runs")
        doubts = sum(conversation.doubts for conversation in conversations)
        print(f"seed {seed}: {runs} runs, {repeated} moved, {doubts} in doubt; {dict(faults.counts)}")
        return found


def walk(seed, count, folder, python):
    """The approvals' state machine, on a server that nothing disturbs. Returns the breaches."""
    (folder / "desk").mkdir()
    # A release may know no policies on graphs.
    graphs = [*GRAPHS, *desk.UNCHANGED] if python == sys.executable else GRAPHS
    project = desk.with_unchanged_graphs(desk.settings()) if python == sys.executable else desk.settings()
    for name, content in desk.files(project).items():
        (folder / "desk" / name).write_text(content if isinstance(content, str) else content.read_text())
    with ScriptedModel(desk.clerk) as model, private_cluster(folder / "desk-data") as database:
        server = Server(folder / "desk", database, {"TEST_MODEL_URL": model.url})
        server.python = python
        try:
            server.start()
            machines = [Machine(server, f"{seed}-{number}", graphs) for number in range(count)]
            with ThreadPoolExecutor(4) as pool:
                found = [
                    breach for some in pool.map(lambda one: one.walk(STEPS), machines) for breach in some
                ]
        finally:
            server.stop()
        # A plain agent sends its model whatever transcript the owner has made up.
        model.violations.clear()
    print(f"seed {seed}: {count} walks, {sum(one.approved_payments for one in machines)} approved payments")
    return [f"promise 7: {breach}" for breach in found]


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument(
        "--walks", type=int, help="of the approvals' state machine; one for two conversations"
    )
    parser.add_argument("--walk-on", metavar="PYTHON", default=sys.executable, help="an installed release")
    parser.add_argument("--without-fence", action="store_true", help="to see that the checks can fail")
    args = parser.parse_args()
    failed, walks = False, args.conversations // 2 if args.walks is None else args.walks
    for seed in args.seeds:
        folder, began = Path(tempfile.mkdtemp(prefix="threadkeep-chaos-")), time.monotonic()
        found = (
            run(seed, args.conversations, folder, fence=not args.without_fence) if args.conversations else []
        )
        found += walk(seed, walks, folder, args.walk_on) if walks else []
        print(
            *found[:20],
            f"seed {seed}: {len(found)} breaches, in {time.monotonic() - began:.0f} s",
            sep="\n",
            flush=True,
        )
        if found:
            failed = True
            print(f"Logs and data are in {folder}")
        else:
            shutil.rmtree(folder)
    return int(failed)


sys.exit(main())
