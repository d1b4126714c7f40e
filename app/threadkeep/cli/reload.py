"""`serve --reload`: the process replaces itself, so it keeps its id and no supervisor stands in between."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

import watchfiles

from threadkeep.cli.startup import read_project
from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import import_roots
from threadkeep.settings.extending import files_of
from threadkeep.settings.loader import PROJECT_FILES
from threadkeep.settings.project import Project


def serve_reloading(config: Path | None, serve: Callable[[Project | None], None]) -> None:
    # From before .env is loaded: a variable that is set already would never take a new value.
    watcher = _Watcher(dict(os.environ))
    try:
        try:
            project = read_project(config)
        except ConfigError:
            if config is not None and not config.exists():
                raise
            watcher.watch(config, None)
            raise
        watcher.watch(config, project)
        serve(project)
    except ConfigError as error:
        if watcher.ident is None:
            raise
        watcher.take_signals()
        print(f"{error}\nWaiting for a change.", file=sys.stderr, flush=True)
        watcher.join()
    finally:
        watcher.stop()
    watcher.restart_if_changed()


class _Watcher(threading.Thread):
    """On a change it sends SIGTERM, so that a server that is up drains as it always does."""

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(daemon=True)
        self._environment = environment
        self._folders: set[Path] = set()
        self._names = {*PROJECT_FILES, ".env"}
        self._suffixes: tuple[str, ...] = (".py",)
        self._is_watching = threading.Event()
        self._is_stopping = threading.Event()
        self._changed: list[str] = []

    def watch(self, config: Path | None, project: Project | None) -> None:
        if project is None:
            place = (config or Path()).absolute()
            self._folders = {place if place.is_dir() else place.parent}
            self._names.add(place.name)
            # The mistake may be in a prompt's file.
            self._suffixes += (".md", ".txt")
            files = (
                [file for name in PROJECT_FILES for file in files_of(place / name)]
                if place.is_dir()
                else files_of(place)
            )
        else:
            self._folders = {
                *import_roots(project),
                *(file.resolve().parent for file in project.prompt_files),
            }
            self._names |= {file.resolve().name for file in project.prompt_files}
            files = project.files
            if isinstance(project.env, str):
                self._names.add(Path(project.env).name)
        self._names |= {file.name for file in files}
        self._folders |= {file.parent for file in files if os.path.isdir(file.parent)}
        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        self.take_signals()
        self.start()
        self._is_watching.wait()

    def take_signals(self) -> None:
        """For while no server handles them: before it starts, and after it has failed to."""

        def terminated(number: int, _: object) -> None:
            self.restart_if_changed()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        signal.signal(signal.SIGTERM, terminated)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def run(self) -> None:
        usual = watchfiles.DefaultFilter(ignore_dirs=[*watchfiles.DefaultFilter.ignore_dirs, "site-packages"])
        batches = watchfiles.watch(
            *self._folders,
            watch_filter=lambda change, path: (
                usual(change, path) and (path.endswith(self._suffixes) or Path(path).name in self._names)
            ),
            stop_event=self._is_stopping,
            ignore_permission_denied=True,
            # The first empty batch is the only sign that the watch has begun.
            yield_on_timeout=True,
            rust_timeout=100,
        )
        try:
            for changes in batches:
                self._is_watching.set()
                if changes:
                    self._changed = sorted(path for _, path in changes)
                    os.kill(os.getpid(), signal.SIGTERM)
                    return
        except OSError as error:
            print(f"Can't watch for changes: {error}. Set WATCHFILES_FORCE_POLLING=true.", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGTERM)
        finally:
            self._is_watching.set()

    def stop(self) -> None:
        self._is_stopping.set()
        if self.is_alive():
            self.join()

    def restart_if_changed(self) -> None:
        if not self._changed:
            return
        for path in self._changed:
            # Python misses an edit that keeps the file's size and falls in the same second.
            with suppress(OSError):
                os.unlink(cache_from_source(path))
        print(f"{Path(self._changed[0]).name} changed. Restarting.", flush=True)
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], self._environment)
