"""The ways to fill a table, each measured."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.tables import open_table
from bench.workloads import names_in
from harness.judges import run_under

BINARY = Path(__file__).resolve().parent.parent / "bin" / "lancekeeper"
LAUNCHER = Path(__file__).with_name("launcher.py")
ADD_COLUMNS = """
import json, sys, time, lance
dataset, calls = lance.dataset(sys.argv[1]), json.loads(sys.argv[2])
start = time.perf_counter()
for columns in calls:
    dataset.add_columns(columns)
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    cpu_seconds: float = 0


def fill_with_lancekeeper(table: Path, state: Path | None = None) -> Cost:
    """Measures a whole process, from start-up to its last fsync; by default with no state."""
    with tempfile.TemporaryDirectory(dir=table.parent) as empty:
        return measure(BINARY, "once", table, "--state-dir", state or empty)


def measure(*command: str | Path, env: Mapping[str, str] | None = None) -> Cost:
    done = subprocess.run(
        [sys.executable, "-S", LAUNCHER, *command], capture_output=True, text=True, env=env
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stderr}")
    seconds, peak_bytes, cpu_seconds = done.stdout.split()
    return Cost(float(seconds), int(peak_bytes), float(cpu_seconds))


def fill_with_lancedb(table: Path, columns: Iterable[str]) -> float:
    """Returns the seconds spent in `refresh_column` alone, on a table that is already open."""
    handle = open_table(table)
    start = time.perf_counter()
    for column in columns:
        handle.refresh_column(column)
    return time.perf_counter() - start


def fill_with_pylance(table: Path, computed: Mapping[str, str]) -> float:
    """Returns the seconds spent in pylance 15's `add_columns` alone, in as few calls as will do."""
    calls: list[dict[str, str]] = [{}]
    for column, expression in computed.items():
        if names_in(expression) & calls[-1].keys():
            calls.append({})
        calls[-1][column] = expression
    return float(run_under("lancedb42", ADD_COLUMNS, table, json.dumps(calls)))
