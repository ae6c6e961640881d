"""Measures what the daemon costs while nobody writes."""

import os
import shutil
import time
from pathlib import Path

from bench.daemon import running_daemon
from bench.fillers import fill_with_lancekeeper
from bench.tables import declared_copy, make_table

# The daemon searches its paths every 5 s, so each run holds one search.
SECONDS_PER_RUN = 5


def report_idle(scratch: Path, tables: int, runs: int) -> None:
    source, database = scratch / "source.lance", scratch / "db"
    make_table(source, 1, 100, columns=["x"])
    declared = declared_copy(source, scratch / "declared.lance", {"doubled": "x * 2"})
    for number in range(tables):
        shutil.copytree(declared, database / f"t{number}.lance", copy_function=os.link)
    fill_with_lancekeeper(database)
    versions = count_versions(database)

    with running_daemon(scratch, database) as daemon:
        if (watched := daemon.metric("tables")) != tables:
            raise RuntimeError(f"the daemon watches {watched:.0f} of {tables} tables")
        start, used = time.monotonic(), daemon.cpu_seconds()
        resident = []
        for _ in range(runs * SECONDS_PER_RUN):
            time.sleep(1)
            resident.append(daemon.resident_bytes())
        share = (daemon.cpu_seconds() - used) / (time.monotonic() - start)

    print(f"{tables:,} idle tables, default settings, for {runs * SECONDS_PER_RUN} s")
    print(f"{'commits, start included':<24}{count_versions(database) - versions:>14}")
    print(f"{'share of a core':<24}{share:>14.2%}")
    print(f"{'most resident memory':<24}{max(resident) / 1e6:>11.1f} MB")


def count_versions(database: Path) -> int:
    return len(list(database.glob("*/_versions/*.manifest")))
