"""What goes wrong, to the processes that the chaos run started."""

import os
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.server import until

RECOVERY_SECONDS = 20


class Faults:
    def __init__(self, relays, data_dir, rng, lease):
        self._relays = relays
        self._replicas = list(relays)
        self._pid_file = next(data_dir.rglob("postmaster.pid"))
        self._rng = rng
        self._lease = lease
        self._deck = []
        self._restarting = None
        self.counts = Counter()
        self.orphans = []
        self.slow_recoveries = []
        self.kinds = [
            self.kill,
            self.freeze,
            self.freeze,
            self.terminate,
            self.crash_database,
            self.kill_mcp_server,
            self.black_holes,
            self.read_only_spell,
        ]

    def strike(self):
        """Each kind comes once before any comes again. One replica at a time is restarting."""
        self._deck = self._deck or self._rng.sample(self.kinds, len(self.kinds))
        fault = self._deck.pop()
        self.counts[fault.__name__] += 1
        if fault in (self.kill, self.terminate, self.crash_database, self.black_holes, self.read_only_spell):
            self.settle()
        fault(self._rng.choice([replica for replica in self._replicas if replica is not self._restarting]))

    def settle(self):
        if self._restarting is not None:
            self._restarting.wait_until_serving()
            self._restarting = None

    def kill(self, replica):
        self._restart(replica, signal.SIGKILL)

    def terminate(self, replica):
        self._restart(replica, signal.SIGTERM)

    def freeze(self, replica):
        replica.process.send_signal(signal.SIGSTOP)
        time.sleep(self._lease * self._rng.uniform(1.2, 2.5))
        replica.process.send_signal(signal.SIGCONT)

    def crash_database(self, _):
        """An immediate shutdown, with crash recovery. The private cluster's keeper starts it again."""
        os.kill(before := self._postmaster(), signal.SIGQUIT)
        until(
            lambda: (
                self._postmaster() not in (None, before) and self._replicas[0].http.get("/ready").is_success
            )
        )

    def black_holes(self, replica):
        """The open connections of one replica, or of all, go silent. New ones work."""
        victims = self._rng.choice([[replica], self._replicas])
        warned = [victim.log.count("gone silent") for victim in victims]
        for victim in victims:
            self._relays[victim].swallow()
        self._recover_from(
            "black holes",
            lambda: all(one.log.count("gone silent") > n for one, n in zip(victims, warned, strict=True)),
        )

    def read_only_spell(self, replica):
        """Sessions that begin during it stay read-only, as those on a demoted primary do."""
        name = conninfo_to_dict(replica.database)["dbname"]
        with psycopg.connect(make_conninfo(replica.database, dbname="postgres"), autocommit=True) as conn:
            conn.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
            conn.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
            time.sleep(self._rng.uniform(2, 4))
            conn.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        self._recover_from("a read-only spell")

    def _recover_from(self, fault, has_noticed=lambda: True):
        def is_over():
            time.sleep(0.2)
            return has_noticed() and all(replica.http.get("/ready").is_success for replica in self._replicas)

        try:
            until(is_over, RECOVERY_SECONDS)
        except AssertionError:
            self.slow_recoveries.append(fault)

    def _postmaster(self):
        with suppress(FileNotFoundError, IndexError):
            return int(self._pid_file.read_text().split()[0])

    def kill_mcp_server(self, replica):
        [server] = replica.get("/mcp-servers")
        if server["pid"]:
            with suppress(ProcessLookupError):
                os.kill(server["pid"], signal.SIGKILL)

    def _restart(self, replica, number):
        children = psutil.Process(replica.process.pid).children(recursive=True)
        replica.process.send_signal(number)
        replica.process.wait(60)
        deadline = time.monotonic() + 5
        replica.launch()
        while (alive := [child for child in children if _lives(child)]) and time.monotonic() < deadline:
            time.sleep(0.1)
        self.orphans += alive
        self._restarting = replica


def _lives(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
