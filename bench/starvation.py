"""Counts the attempts that fill one large fragment under a stream of single-row updates."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pyarrow as pa

from bench.fillers import fill_with_lancedb, fill_with_lancekeeper
from bench.maintenance import succeeds
from bench.tables import declared_copy, open_table

# Slow enough for updates to land during either fill.
COMPUTED = {"digest": "length(md5(CAST(id AS STRING)))"}

FILLERS: dict[str, Callable[[Path], object]] = {
    "LanceDB's refresh": lambda table: fill_with_lancedb(table, COMPUTED),
    "lancekeeper once": fill_with_lancekeeper,
}


def report_starvation(scratch: Path, fragment_rows: int, runs: int) -> None:
    source = scratch / "source.lance"
    ids = range(fragment_rows)
    lance.write_dataset(pa.table({"id": ids, "x": ids}), source, data_storage_version="2.2")
    print(f"{runs} attempts to fill {fragment_rows:,} rows under unbroken single-row updates")
    print(f"{'by':<28}{'filled':>8}{'updates meanwhile':>20}")
    for name, fill in FILLERS.items():
        filled = updates = 0
        for _ in range(runs):
            table = declared_copy(source, scratch / "t.lance", COMPUTED)
            updates += updates_during(fill, table)
            first = lance.dataset(table).get_fragments()[0]
            filled += first.count_rows("digest IS NULL") == 0
        print(f"{name:<28}{filled:>8}{updates:>20}", flush=True)


def updates_during(fill: Callable[[Path], object], table: Path) -> int:
    """Raises if an update fails."""
    handle, done = open_table(table), threading.Event()

    def update() -> int:
        count = 0
        while not done.is_set():
            handle.update(f"id = {count}", values={"x": -1})
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        updating = pool.submit(update)
        try:
            succeeds(lambda: fill(table))
        finally:
            done.set()
        return updating.result()
