"""A TCP relay on loopback that stands for a load balancer, or for a network that fails."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass

from psycopg.conninfo import conninfo_to_dict, make_conninfo


@dataclass(eq=False)
class _Link:
    ends: tuple[socket.socket, socket.socket]
    is_black_hole: bool = False


class Relay:
    def __init__(self, target):
        """New connections go to `target`, a port or a socket's path, which may be changed."""
        self.target = target
        self.swallows_new = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._links = set()
        self._trap = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _close(self._listener)
        for link in list(self._links):
            _close(*link.ends)

    def swallow(self):
        """Make black holes of the open connections: they stay open and pass nothing, not even a close."""
        for link in list(self._links):
            link.is_black_hole = True

    def swallow_at(self, words, *, delivered):
        """Make a black hole of the next connection whose client sends these. Returns an event for that."""
        self._trap = words, delivered, (sprung := threading.Event())
        return sprung

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                on_disk = isinstance(self.target, str)
                far = socket.socket(socket.AF_UNIX if on_disk else socket.AF_INET)
                try:
                    far.connect(self.target if on_disk else ("127.0.0.1", self.target))
                except OSError:
                    _close(near, far)
                    continue
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._links.add(link := _Link((near, far), self.swallows_new))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=(link, *pair), daemon=True).start()

    def _copy(self, link, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                passes = not link.is_black_hole
                if passes and source is link.ends[0] and (trap := self._trap) and trap[0] in data:
                    self._trap, link.is_black_hole, passes = None, True, trap[1]
                    trap[2].set()
                if passes:
                    sink.sendall(data)
        # After a reset too, or the other side would wait for ever.
        if not link.is_black_hole:
            self._links.discard(link)
            _close(sink, source)


class DatabaseRelay(Relay):
    """Stands before a private cluster. `url` leads through it."""

    def __init__(self, database):
        super().__init__(socket_of(database))
        self.url = make_conninfo(database, host="127.0.0.1", port=self.port)


def socket_of(database):
    return "{host}/.s.PGSQL.{port}".format(**conninfo_to_dict(database))


def _close(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
