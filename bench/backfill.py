"""Measures `backfill` beside pylance's `merge`, from a Parquet file in random order."""

import statistics
import sys
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from bench.fillers import BINARY, Cost, measure
from bench.tables import check_equal, declared_copy

FRAGMENTS = 10

# Prints nothing, but leaves its seconds in a file: they exclude Python's start and imports.
MERGE = """
import pathlib, sys, time
import lance
from pyarrow import parquet
table, source, seconds = sys.argv[1:]
start = time.perf_counter()
lance.dataset(table).merge(parquet.read_table(source), "id")
pathlib.Path(seconds).write_text(str(time.perf_counter() - start))
"""


def report_backfill(scratch: Path, fragment_rows: int, runs: int) -> None:
    rows, rng = FRAGMENTS * fragment_rows, np.random.default_rng(0)
    table, source = scratch / "table.lance", scratch / "source.parquet"
    ids = pa.table({"id": np.arange(rows)})
    lance.write_dataset(ids, table, max_rows_per_file=fragment_rows, data_storage_version="2.2")
    parquet.write_table(pa.table({"id": rng.permutation(rows), "score": rng.random(rows)}), source)

    print(f"Backfill of a float64 into {rows:,} rows by key, median of {runs} runs")
    print(f"{'':<24}{'lancekeeper':>14}{'pylance':>14}{'ratio':>12}")
    costs = list(zip(*(measure_both(table, source) for _ in range(runs)), strict=True))
    ours, theirs = (statistics.median(cost.seconds for cost in each) for each in costs)
    print(f"{'time':<24}{ours:>12.3f} s{theirs:>12.3f} s{theirs / ours:>11.2f}x")
    ours, theirs = (statistics.median(cost.peak_bytes for cost in each) / 2**20 for each in costs)
    print(f"{'peak memory':<24}{ours:>10.1f} MiB{theirs:>10.1f} MiB{theirs / ours:>11.2f}x")


def measure_both(table: Path, source: Path) -> tuple[Cost, Cost]:
    ours = declared_copy(table, table.with_name("ours.lance"), {})
    folders = ["--temp-dir", str(table.parent), "--state-dir", str(table.with_name("state"))]
    our_cost = measure(BINARY, "backfill", ours, "--from", source, "--on", "id", *folders)

    theirs = declared_copy(table, table.with_name("theirs.lance"), {})
    seconds = table.with_name("seconds")
    peak_bytes = measure(sys.executable, "-c", MERGE, theirs, source, seconds).peak_bytes
    check_equal(ours, theirs, "score")
    return our_cost, Cost(float(seconds.read_text()), peak_bytes)
