"""Runs nginx or PgBouncer, if it is on the PATH."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from support.relay import DatabaseRelay
from support.server import until

POOLED_SESSIONS = 3


@contextmanager
def running(program, config, *args):
    """Yields the port. `config` and `args` may name `{port}`, `{folder}` and `{file}`."""
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        names = {"port": port, "folder": folder, "file": f"{folder}/config"}
        Path(names["file"]).write_text(config.format(**names))
        # PgBouncer refuses to run as root.
        user = "nobody" if os.getuid() == 0 else None
        process = subprocess.Popen([program, *(arg.format(**names) for arg in args)], user=user)
        try:
            until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            yield port
        finally:
            process.terminate()
            process.wait()


@contextmanager
def pgbouncer(database):
    """Yields the URL of a pooler in transaction mode."""
    parts = conninfo_to_dict(database)
    # The cluster's socket is closed to the user that PgBouncer runs as.
    with DatabaseRelay(database) as relay:
        config = (
            f"[databases]\ndb = host=127.0.0.1 port={relay.port} "
            f"dbname={parts['dbname']} user={parts['user']}\n"
            "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {POOLED_SESSIONS}\n"
        )
        with running("pgbouncer", config, "-q", "{file}") as port:
            yield f"postgresql://127.0.0.1:{port}/db"
