"""Times the way from an append to the first version that has its computed values."""

import math
import queue
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import lance
import pyarrow as pa

from bench.daemon import PATIENCE_SECONDS, running_daemon
from bench.tables import (
    SCHEMA,
    check_equal,
    declared_copy,
    make_table,
    manifest_path,
    open_table,
    random_batches,
)
from bench.workloads import APPENDED_ROWS, FIVE_COLUMNS, FRAGMENTS

APPENDS_PER_RUN = 20
PACING = "settle: 0s, commit_gap: 0s"

Arrivals = queue.SimpleQueue[tuple[int, float]]


def report_latency(scratch: Path, fragment_rows: int, runs: int) -> None:
    source = scratch / "source.lance"
    make_table(source, FRAGMENTS, fragment_rows)
    count = runs * APPENDS_PER_RUN
    rows = pa.Table.from_batches(random_batches(count * APPENDED_ROWS, SCHEMA.names))
    appends = [rows.slice(i * APPENDED_ROWS, APPENDED_ROWS) for i in range(count)]

    our_table = declared_copy(source, scratch / "ours.lance", FIVE_COLUMNS)
    with running_daemon(scratch, our_table, f"defaults: {{{PACING}}}") as daemon:
        ours = time_appends(our_table, appends, lambda: None, daemon.wait_until_idle)

    their_table = declared_copy(source, scratch / "theirs.lance", FIVE_COLUMNS)
    handle = open_table(their_table)

    # The best that a loop can do: it starts the moment that an append returns.
    def refresh() -> None:
        handle.checkout_latest()
        for column in FIVE_COLUMNS:
            handle.refresh_column(column)

    refresh()
    theirs = time_appends(their_table, appends, refresh, lambda: None)
    for column in FIVE_COLUMNS:
        check_equal(our_table, their_table, column)

    print(
        f"From append to filled: {count} appends of {APPENDED_ROWS:,} rows, one at a time, to "
        f"{FRAGMENTS * fragment_rows:,} rows with {len(FIVE_COLUMNS)} computed columns ({PACING})"
    )
    print(f"{'':<24}{'lancekeeper':>14}{'LanceDB':>14}{'speed-up':>12}")
    for name, pick in (("median", statistics.median), ("p99", p99)):
        our, their = pick(ours) * 1000, pick(theirs) * 1000
        print(f"{name:<24}{our:>11.1f} ms{their:>11.1f} ms{their / our:>11.2f}x")


def p99(seconds: list[float]) -> float:
    return sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1]


def time_appends(
    table: Path, appends: list[pa.Table], fill: Callable[[], None], finish: Callable[[], None]
) -> list[float]:
    """Returns the seconds between each append's manifest and the first with all its values.

    `finish` waits for what a filler commits after the values, so that appends do not overlap it.
    """
    seconds = []
    handle = open_table(table)
    for rows in appends:
        expected = expected_values(rows)
        handle.checkout_latest()
        with watching_versions(table, handle.version) as arrivals:
            appended = handle.add(rows).version
            fill()
            times: dict[int, float] = {}
            while True:
                version, times[version] = arrivals.get(timeout=PATIENCE_SECONDS)
                if version > appended and is_filled(table, version, expected):
                    break
        seconds.append(times[version] - times[appended])
        finish()
    return seconds


def expected_values(rows: pa.Table) -> dict[str, list[object]]:
    xs, ps, texts = (rows[name].to_pylist() for name in SCHEMA.names)
    return {
        "doubled": [x * 2 for x in xs],
        "taxed": [p * 1.08 for p in ps],
        "lowered": [s.lower() for s in texts],
        "letters": [len(s) for s in texts],
        "total": [x * 2 + len(s) for x, s in zip(xs, texts, strict=True)],
    }


def is_filled(table: Path, version: int, expected: dict[str, list[object]]) -> bool:
    newest = lance.dataset(table, version=version).get_fragments()[-1]
    stored = newest.to_table(columns=list(expected))
    if any(column.null_count for column in stored.columns):
        return False
    if stored.to_pydict() != expected:
        raise RuntimeError(f"version {version} of {table} has wrong values")
    return True


@contextmanager
def watching_versions(table: Path, after: int) -> Iterator[Arrivals]:
    """Yields each later version with the time at which a reader could first open it.

    A manifest's own timestamp is from before its fsync, and file times are too coarse.
    """
    arrivals = Arrivals()
    done = threading.Event()

    def watch() -> None:
        version = after + 1
        while not done.is_set():
            if manifest_path(table, version).exists():
                arrivals.put((version, time.perf_counter()))
                version += 1
            else:
                time.sleep(0.0002)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield arrivals
    finally:
        done.set()
        thread.join()
