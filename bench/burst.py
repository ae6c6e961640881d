"""Counts our commits while a writer appends as fast as it can."""

import time
from pathlib import Path

import lance

from bench.daemon import running_daemon
from bench.tables import declared_copy, make_table, open_table, random_batches

APPENDS = 200
ROWS = 100


def report_burst(scratch: Path) -> None:
    source = scratch / "source.lance"
    make_table(source, 1, ROWS, columns=["x"])
    table = declared_copy(source, scratch / "ours.lance", {"doubled": "x * 2"})
    (rows,) = random_batches(ROWS, ["x"])
    with running_daemon(scratch, table) as daemon:
        handle = open_table(table)
        before, start = handle.version, time.perf_counter()
        for _ in range(APPENDS):
            handle.add(rows)
        seconds = time.perf_counter() - start
        total = (APPENDS + 1) * ROWS
        daemon.wait_until(lambda: open_table(table).count_rows("doubled = x * 2") == total)
        daemon.wait_until_idle()

    dataset = lance.dataset(table)
    later = range(before + 1, dataset.version + 1)
    operations = [dataset.read_transaction(version).operation for version in later]
    fills = sum(isinstance(each, lance.LanceOperation.DataReplacement) for each in operations)
    print(f"A burst of {APPENDS} appends in {seconds:.1f} s, default settings")
    print(f"{'our commits':<24}{len(operations) - APPENDS:>14}")
    print(f"{'of which fills':<24}{fills:>14}")
