"""Shows whether the daemon's memory, open files and CPU time grow with the commits it makes."""

import time
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Any

from bench.daemon import PATIENCE_SECONDS, held, running_daemon
from bench.tables import declared_copy, make_table, manifest_path, open_table, random_batches

COMPUTED = {"doubled": "x * 2", "lowered": "lower(s)"}
RULES = "defaults: {settle: 0s, commit_gap: 0s, index_gap: 0s, zone_maps: [lowered]}"
ROWS = 50
WRITES_A_ROUND = 20
SAMPLES = 5


def report_soak(scratch: Path, fragment_rows: int) -> None:
    source = scratch / "source.lance"
    make_table(source, 1, ROWS)
    table = declared_copy(source, scratch / "t.lance", COMPUTED)
    handle, goal = open_table(table), max(SAMPLES, fragment_rows // 100)
    print(f"A soak of {goal:,} commits of ours, beside appends, updates, deletes and optimize")
    print(f"{'our commits':>12}{'versions':>12}{'resident memory':>20}{'open files':>14}")
    with running_daemon(scratch, table, RULES) as daemon:
        for sample in range(1, SAMPLES + 1):
            while (commits := daemon.metric("commits_total")) < goal * sample / SAMPLES:
                write_a_round(handle, table)
            daemon.wait_until_idle()
            memory = f"{daemon.resident_bytes() / 1e6:.1f} MB"
            print(f"{commits:>12,.0f}{handle.version:>12,}{memory:>20}{daemon.open_files():>14}")
        wrong = "(doubled = x * 2 AND lowered = lower(s)) IS NOT TRUE"
        daemon.wait_until(lambda: open_table(table).count_rows(wrong) == 0)


def report_stream(scratch: Path, fragment_rows: int) -> None:
    """Each append gets a fill of its own, and nothing compacts or cleans the table."""
    source = scratch / "source.lance"
    make_table(source, 1, ROWS)
    table = declared_copy(source, scratch / "t.lance", COMPUTED)
    (rows,) = random_batches(ROWS, ["x", "p", "s"])
    step = max(2, fragment_rows * 3 // 1000 // SAMPLES)
    print(f"A stream of {step * SAMPLES:,} appends, each filled before the next")
    print(f"{'appends':>12}{'versions':>12}{'CPU for each commit':>24}")
    with running_daemon(scratch, table, "defaults: {settle: 0s, commit_gap: 0s}") as daemon:
        handle = open_table(table)
        first = handle.version
        for sample in range(1, SAMPLES + 1):
            cpu, commits = daemon.cpu_seconds(), daemon.metric("commits_total")
            for _ in range(step):
                wait_for_version(table, handle.add(rows).version + 1)
            daemon.wait_until_idle()
            each = (daemon.cpu_seconds() - cpu) / (daemon.metric("commits_total") - commits)
            print(f"{sample * step:>12,}{handle.version:>12,}{1000 * each:>21.1f} ms")
    handle.checkout_latest()
    if handle.count_rows("lowered IS NULL"):
        raise RuntimeError(f"{table} is not filled")
    print(f"{'versions for each append':<24}{(handle.version - first) / (step * SAMPLES):>24.3f}")


def wait_for_version(table: Path, version: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not manifest_path(table, version).exists():
        if time.monotonic() > deadline:
            raise RuntimeError(f"{table} gets no version {version}")
        time.sleep(0.001)


def write_a_round(handle: Any, table: Path) -> None:
    """Leaves the table as large as it was, so that any growth is the daemon's own."""
    (rows,) = random_batches(ROWS, ["x", "p", "s"])
    for _ in range(WRITES_A_ROUND // 2):
        handle.add(rows)
        handle.update("p > 900", values_sql={"x": "x + 1"})
    handle.delete("p >= 0")
    handle.add(rows)
    handle.add(rows)
    with held(table), warnings.catch_warnings(action="ignore"):  # of cleaning up so soon
        handle.checkout_latest()
        handle.optimize(cleanup_older_than=timedelta(0))
