"""Runs the binary. cmd/lancekeeper/supervised.go is the other half."""

from __future__ import annotations

import json
import logging
import os
import re
import socket
import subprocess
import sys
import sysconfig
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ._config import Config, import_path, to_yaml
from ._errors import BlockedError, Error, UsageError
from ._targets import Located

log = logging.getLogger("lancekeeper")

OK, FAILED, USAGE, SOMETHING_LEFT, TIMED_OUT = range(5)

REMEDIES = {
    Error: "Check that the location is right and can be reached, and try again.",
    UsageError: "Correct the call or the config, and try again.",
    BlockedError: "Remove the cause; lancekeeper.status() shows all that is blocked.",
}

# The binary's messages name its flags. These are the arguments that stand for them.
_ARGUMENTS = {
    "--at-version": "at_version=",
    "--cascade": "cascade=True",
    "--column": "columns=",
    "--columns": "columns=",
    "--config": "config=",
    "--date-order": "date_order=",
    "--encoding": "encoding=",
    "--not-null": "not_null=",
    "--on": "on=",
    "--replace": "replace=True",
    "--retry-failed": "retry_failed=True",
    "--select": "select=",
    "--type": "types=",
    "--update": "update=True",
    "--where": "where=",
}


def find_binary() -> Path:
    """Returns the binary that came with this package. One on the PATH may be another version."""
    home = Path(__file__).absolute().parent.parent
    if home.name.endswith("-packages"):  # PREFIX/lib/python3.x/site-packages
        prefixes = [home.parent.parent.parent]
    else:  # after `pip install --target`, or in a checkout
        prefixes = [home, home.parent]
    for folder in [*(prefix / "bin" for prefix in prefixes), Path(sysconfig.get_path("scripts"))]:
        if (folder / "lancekeeper").is_file():
            return folder / "lancekeeper"
    raise Error(
        "the lancekeeper binary is missing",
        remedy="Install the package again, or run `make build` in a checkout.",
    )


def flags(**values: object) -> list[str]:
    """Spells flags. None and False are left out, and a list repeats its flag."""
    return [
        f"--{name.replace('_', '-')}={'true' if each is True else each}"
        for name, value in values.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None and each is not False
    ]


@dataclass(frozen=True)
class Outcome:
    """How a command ended."""

    location: str
    code: int
    output: bytes
    complaint: str

    def error(self, column: str | None = None) -> Error:
        kind = {USAGE: UsageError, SOMETHING_LEFT: BlockedError}.get(self.code, Error)
        table, reason = self.location, self.complaint
        # The binary starts with the table in its own spelling, which ends like ours.
        named, _, rest = reason.partition(": ")
        if rest and named.startswith(("/", "s3://")) and Path(named).name == Path(table).name:
            table, reason = named, rest
        if self.code < 0:
            reason = f"lancekeeper was ended by signal {-self.code}"
            return Error(reason, remedy="Try again; the table is intact.", table=table)
        named_flags = dict.fromkeys(re.findall(r"--[a-z-]+", reason))
        hints = [f"{flag} is {_ARGUMENTS[flag]}" for flag in named_flags if flag in _ARGUMENTS]
        remedy = f"In Python, {' and '.join(hints)}" if hints else REMEDIES[kind]
        reason = reason or f"lancekeeper exited with code {self.code}"
        return kind(reason, remedy=remedy, table=table, column=column)


class Process:
    """A running command. It stops when its socket closes, so it cannot outlive this process."""

    def __init__(
        self,
        command: str,
        target: Located,
        options: Sequence[str] = (),
        operands: Sequence[str] = (),
        config: Config | None = None,
        *,
        show_progress: bool = True,
    ) -> None:
        self.on_record: Callable[[str], None] = lambda message: None
        self._location = target.location
        self._unread = b""
        self._complaint = ""
        level = "debug" if log.isEnabledFor(logging.DEBUG) else "info"
        line = [command, *flags(supervised=True, log_format="json", log_level=level), *options]

        with ExitStack() as ours, ExitStack() as theirs:
            inherited = []
            if isinstance(config, Mapping):
                # A file without a name cannot be left behind.
                file = theirs.enter_context(tempfile.TemporaryFile())
                file.write(to_yaml(config))
                file.seek(0)
                inherited, config = [file.fileno()], f"/dev/fd/{file.fileno()}"
            line += flags(config=config and os.fspath(config))
            self._stdout = ours.enter_context(tempfile.TemporaryFile())
            self._stderr = ours.enter_context(tempfile.TemporaryFile())
            self._socket, their_socket = socket.socketpair()
            ours.enter_context(self._socket)
            theirs.enter_context(their_socket)
            for each in (self._socket, their_socket):
                _sockets.add(each)
                each.setblocking(True)  # whatever socket.setdefaulttimeout says
            self._child = subprocess.Popen(
                [find_binary(), *line, "--", target.location, *operands],
                stdin=their_socket.fileno(),
                stdout=self._stdout,
                stderr=(show_progress and _terminal()) or self._stderr,
                env=_environment(target),
                pass_fds=inherited,
                # Ctrl-C is for Python, which may well want to keep its daemon.
                start_new_session=True,
            )
            self._resources = ours.pop_all()

    @property
    def pid(self) -> int:
        return self._child.pid

    def ask_to_stop(self) -> None:
        """Has the command drop its uncommitted work and exit. Its log goes on until then."""
        with suppress(OSError):  # it has ended already
            self._socket.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        self._child.kill()

    def finish(self) -> Outcome:
        """Waits for the end. An exception such as Ctrl-C stops the command; a second kills it."""
        with self._resources:
            try:
                self._relay_to_the_end()
            except BaseException:
                self.ask_to_stop()
                self._relay_to_the_end()
                raise
            finally:
                self.kill()
                self._child.wait()
            return self._outcome()

    async def finish_async(self) -> Outcome:
        """Like `finish`, for a command that only reads: cancelling kills it."""
        import asyncio

        with self._resources:
            try:
                self._socket.setblocking(False)
                while chunk := await asyncio.get_running_loop().sock_recv(self._socket, 1 << 16):
                    self._relay(chunk)
            except BaseException:
                self.kill()
                raise
            finally:
                self._child.wait()  # brief, as it is exiting
            return self._outcome()

    def _relay_to_the_end(self) -> None:
        while chunk := self._socket.recv(1 << 16):
            self._relay(chunk)
        self._child.wait()

    def _relay(self, chunk: bytes) -> None:
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for line in lines:
            try:
                record: dict[str, Any] = json.loads(line)
                level, message = record.pop("level"), record.pop("msg")
            except ValueError:  # an interrupt can cost a part of a line
                continue
            if message == "exiting":  # it becomes the exception
                self._complaint = record["error"]
                continue
            record.pop("time", None)
            details = "".join(f" {key}={value!r}" for key, value in record.items())
            number = getattr(logging, level, logging.INFO)
            log.log(number, "%s%s", message, details, extra={"lancekeeper": record})
            self.on_record(message)

    def _outcome(self) -> Outcome:
        complaint = self._complaint or _read(self._stderr).decode(errors="replace")
        complaint = complaint.strip().removeprefix("lancekeeper: ")
        complaint = re.sub(r"/dev/fd/\d+(:\d+)?", "config", complaint)  # a dict has no lines
        return Outcome(self._location, self._child.returncode, _read(self._stdout), complaint)


def _read(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _terminal() -> int | None:
    """Returns the descriptor of standard error, if the binary can draw its progress there."""
    with suppress(AttributeError, OSError, ValueError):  # it may be None, closed or no file
        if sys.stderr.isatty():
            return sys.stderr.fileno()
    return None


def _environment(target: Located) -> dict[str, str]:
    # Under systemd these are the application's: our daemon must not report in its name.
    inherited = {
        name: value
        for name, value in target.environment.items()
        if name != "NOTIFY_SOCKET" and not name.startswith("WATCHDOG_")
    }
    return {"LANCEKEEPER_PYTHON": sys.executable, **inherited, "PYTHONPATH": import_path()}


_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_sockets() -> None:
    """Runs in a forked child, whose copies would keep the commands alive after our death."""
    for each in _sockets:
        each.close()


os.register_at_fork(after_in_child=_close_sockets)
