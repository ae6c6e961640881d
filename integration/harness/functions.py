"""Function columns whose functions record every row that they are called for."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.binary import Lancekeeper
from harness.report import Report, parse_report
from harness.tables import Table

# Files in the working folder steer these from outside: `down` fails every call,
# and `gate` holds the call that would exceed the number of rows written in it.
SOURCE = """
import json, os, pathlib, time

def record(values):
    gate, seen = pathlib.Path("gate"), pathlib.Path("seen")
    while gate.exists():
        done = len(seen.read_text().splitlines()) if seen.exists() else 0
        try:
            if done + len(values) <= int(gate.read_text() or 0):
                break
        except FileNotFoundError:
            break
        pathlib.Path("waiting").touch()
        time.sleep(0.01)
    if os.path.exists("down"):
        raise ConnectionError("the service is down")
    with seen.open("a") as log:
        log.write("".join(json.dumps([os.getpid(), repr(value)]) + "\\n" for value in values))

def shout(texts):
    values = texts.to_pylist()
    record(values)
    if "bad" in values and not os.path.exists("mended"):
        raise ValueError("a bad row")
    if "crash" in values:
        os._exit(7)
    if "hang" in values:
        time.sleep(600)
    suffix = pathlib.Path("suffix").read_text() if os.path.exists("suffix") else ""
    return [value.upper() + suffix if value else None for value in values]

def size(cells):
    values = cells.to_pylist()
    record(values)
    return [None if value is None else len(value) for value in values]
"""


class Functions:
    """Writes the config. By default, `loud` is `text` in upper case."""

    def __init__(self, keeper: Lancekeeper) -> None:
        self.keeper = keeper
        self.home = keeper.home
        self._counted = 0
        self.define("")

    def define(self, source: str) -> None:
        (self.home / "functions.py").write_text(SOURCE + source)

    def column(self, name: str = "shout", **settings: Any) -> dict[str, Any]:
        rules: dict[str, Any] = {
            key: settings.pop(key) for key in ("on_input_change", "on_error") if key in settings
        }
        code = {"python": f"functions.py:{name}", "interpreter": sys.executable}
        defaults = {"inputs": ["text"], "type": "string", "retries": 0}
        return {"function": ({} if "command" in settings else code) | defaults | settings, **rules}

    def configure(self, table: Table | Path | str, **columns: dict[str, Any]) -> None:
        entry = {"path": os.fspath(table), "columns": columns or {"loud": self.column()}}
        config = {"defaults": {"commit_gap": "0"}, "tables": [entry]}
        self.config = self.keeper.configure(json.dumps(config))

    def use_one_core(self) -> None:
        self.config.write_text(json.dumps(json.loads(self.config.read_text()) | {"workers": 1}))

    def report(self, command: str, *args: str, expect: int = 0) -> Report:
        """Runs `status` or `verify` with the config."""
        done = self.keeper.call(command, "--json", "--config", self.config, *args, expect=expect)
        return parse_report(done.stdout)

    def _seen(self) -> list[list[Any]]:
        seen = self.home / "seen"
        return list(map(json.loads, seen.read_text().splitlines())) if seen.exists() else []

    def calls(self) -> list[str]:
        """Returns the values that were passed since the last look, sorted."""
        seen = self._seen()
        fresh, self._counted = seen[self._counted :], len(seen)
        return sorted(value.strip("'") for _, value in fresh)

    def paid(self) -> int:
        """Counts all the rows that were ever passed."""
        return len(self._seen())

    def workers(self) -> set[int]:
        return {pid for pid, _ in self._seen()}

    @contextmanager
    def switch(self, name: str) -> Iterator[None]:
        (self.home / name).touch()
        yield
        (self.home / name).unlink()

    def allow(self, rows: int | None) -> None:
        """Holds calls once this many rows have been passed in all; None ends that."""
        if rows is None:
            (self.home / "gate").unlink()
        else:
            (self.home / "gate").write_text(str(rows))

    def is_waiting(self, after: int) -> bool:
        return len(self._seen()) == after and (self.home / "waiting").exists()

    def checkpoints(self) -> list[Path]:
        return list(self.keeper.state_dir.rglob("*.checkpoint"))


def is_running(pid: int) -> bool:
    """A process that has ended, but that nobody has waited for, is not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
