"""A TCP relay on loopback that stands for a load balancer."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target):
        """New connections go to `target`, a port or a socket's path, which may be changed."""
        self.target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                on_disk = isinstance(self.target, str)
                far = socket.socket(socket.AF_UNIX if on_disk else socket.AF_INET)
                far.connect(self.target if on_disk else ("127.0.0.1", self.target))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=_copy, args=pair, daemon=True).start()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    # After a reset too, or the other side would wait for ever.
    for end in (sink, source):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
    source.close()
