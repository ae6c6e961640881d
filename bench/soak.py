"""Shows whether the daemon's memory and open files grow with the commits it makes."""

import warnings
from datetime import timedelta
from pathlib import Path
from typing import Any

from bench.daemon import held, running_daemon
from bench.tables import declared_copy, make_table, open_table, random_batches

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
