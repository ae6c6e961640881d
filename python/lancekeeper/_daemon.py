"""A daemon that belongs to this process."""

from __future__ import annotations

import atexit
import os
import threading
from pathlib import PurePath

from ._config import Config, Upkeep, with_upkeep
from ._errors import Error
from ._process import OK, Process, flags, log
from ._targets import StorageOptions, Target, locate

# The location and the config of each daemon that is running.
_served: dict[Daemon, tuple[PurePath, Config]] = {}


def start(
    target: Target,
    config: Config | None = None,
    *,
    upkeep: Upkeep = False,
    listen: str | int | None = None,
    storage_options: StorageOptions | None = None,
) -> Daemon:
    """Starts a daemon that follows every commit, and returns once it is watching the tables.

    It ends with its `with` block, at `stop`, or with this process, however that ends.
    Several processes of one user may each start one on the same database.

    Args:
        upkeep: Also compact fragments and keep indexes current. A dict gives the settings, as in
            `{"keep_versions": "7d"}`. It needs pylance, which the extra `upkeep` brings.
        listen: The address for metrics and health checks. A port alone means loopback.

    Raises:
        Error: The daemon did not start. The reason is its own message.
    """
    located = locate(target, storage_options)
    options, settings = flags(listen=listen, upkeep=upkeep is True), with_upkeep(config, upkeep)
    daemon = Daemon(Process("run", located, options, (), settings, show_progress=False))
    if config is not None:
        _served[daemon] = _absolute(located.location), config
    return daemon


def config_serving(location: str) -> Config | None:
    """Returns the config of this process's newest daemon that serves the location."""
    for daemon, (served, config) in reversed(list(_served.items())):
        if daemon.running and _absolute(location).is_relative_to(served):
            return config
    return None


def _absolute(location: str) -> PurePath:
    return PurePath(location if "://" in location else os.path.realpath(location))


class Daemon:
    """What `start` returns. It keeps running without a reference to it."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._owner = os.getpid()
        self._error: Error | None = None
        self._ready = False
        self._ready_or_ended = threading.Event()
        self._ended = threading.Event()
        process.on_record = self._note
        atexit.register(self._end)
        threading.Thread(target=self._follow, name="lancekeeper", daemon=True).start()
        try:
            self._ready_or_ended.wait()
        except BaseException:
            self._end()
            raise
        if not self._ready:
            raise self._error or Error("the daemon was stopped before it was ready")

    @property
    def pid(self) -> int:
        """The daemon's process id."""
        return self._process.pid

    @property
    def running(self) -> bool:
        """False once the daemon has ended."""
        return not self._ended.is_set()

    def stop(self) -> None:
        """Stops the daemon and waits for it. Uncommitted work is left to the next one.

        Raises:
            Error: The daemon had failed or was killed.
        """
        self._end()
        error, self._error = self._error, None
        if error:
            raise error

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.stop()
        else:  # the block's own exception matters more, and ours is in the log
            self._end()

    def __repr__(self) -> str:
        return f"<lancekeeper.Daemon pid={self.pid} {'running' if self.running else 'ended'}>"

    def _end(self) -> None:
        if os.getpid() != self._owner:  # a forked child leaves its parent's daemon alone
            return
        self._process.ask_to_stop()
        try:
            self._ended.wait()
        except BaseException:
            self._process.kill()
            raise

    def _note(self, message: str) -> None:
        if message == "watching":
            self._ready = True
            self._ready_or_ended.set()

    def _follow(self) -> None:
        try:
            outcome = self._process.finish()
            if outcome.code != OK:
                self._error = outcome.error()
                if self._ready:
                    log.error("the daemon has ended: %s", self._error.reason)
        finally:
            atexit.unregister(self._end)
            _served.pop(self, None)
            self._ended.set()
            self._ready_or_ended.set()
