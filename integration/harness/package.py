"""What the tests of the Python package share."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.binary import PATIENCE_SECONDS, ROOT


def values(table: Any, column: str) -> list[Any]:
    """Returns what this very handle sees, in `id` order."""
    rows = table.to_arrow() if hasattr(table, "to_arrow") else table.to_table()
    return list(rows.sort_by("id")[column].to_pylist())


def loud(table: Any, function: Any, **settings: Any) -> dict[str, Any]:
    """Returns a config in which `loud` is a function of `text`."""
    settings = {"python": function, "inputs": ["text"], "type": "string", "retries": 0} | settings
    return {"tables": [{"path": table, "columns": {"loud": {"function": settings}}}]}


def examples(page: str, language: str = "python") -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def _state_and_parent(pid: int) -> tuple[str, int]:
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "Z", 0
    return state, int(parent)


def is_alive(pid: int) -> bool:
    """A zombie counts as ended, since a container may have nobody to collect orphans."""
    return _state_and_parent(pid)[0] != "Z"


def children(pid: int) -> list[int]:
    everyone = [int(each.name) for each in Path("/proc").glob("[0-9]*")]
    return [each for each in everyone if _state_and_parent(each)[1] == pid]


@contextmanager
def application(source: str, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Runs a script that has imported the package, in a process group of its own."""
    # A process in the background inherits Ctrl-C as ignored.
    prelude = "import lancekeeper, os, signal, sys\n"
    prelude += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", prelude + source],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
