"""Measures peak memory beside LanceDB's, and as the table and one fragment grow."""

import statistics
import sys
from pathlib import Path

from bench.fillers import fill_with_lancekeeper, measure
from bench.scale import AFTER_APPEND, time_after_append
from bench.tables import declared_copy, make_table, open_table, repeated_copy
from bench.workloads import DOUBLED, FIVE_COLUMNS, FRAGMENTS, WORKLOADS

MIB = 1 << 20
REFRESH = """
import sys, lancedb
table = lancedb.connect(sys.argv[1]).open_table("copy")
for column in sys.argv[2:]:
    table.refresh_column(column)
"""


def report_memory(scratch: Path, fragment_rows: int, runs: int) -> None:
    source, copy = scratch / "source.lance", scratch / "copy.lance"
    make_table(source, FRAGMENTS, fragment_rows)
    print(f"Peak memory of a full fill of {FRAGMENTS * fragment_rows:,} rows, median of {runs}")
    print(f"{'workload':<24}{'lancekeeper':>14}{'LanceDB':>14}{'ours/theirs':>14}")
    for name, computed in WORKLOADS.items():
        peaks = []
        for _ in range(runs):
            our_cost = fill_with_lancekeeper(declared_copy(source, copy, computed))
            declared_copy(source, copy, computed)
            their_cost = measure(sys.executable, "-c", REFRESH, scratch, *computed)
            peaks.append((our_cost.peak_bytes / MIB, their_cost.peak_bytes / MIB))
        ours, theirs = map(statistics.median, zip(*peaks, strict=True))
        print(f"{name:<24}{ours:>10.1f} MiB{theirs:>10.1f} MiB{ours / theirs:>13.2f}x")


def report_growth(scratch: Path, fragment_rows: int, runs: int) -> None:
    source = scratch / "source.lance"
    make_table(source, FRAGMENTS, fragment_rows)
    print(f"Five columns as the table grows: one full fill, then the median of {runs} appends")
    print(f"{'rows':<24}{'full fill':>14}{'peak':>14}{AFTER_APPEND}")
    for times in (1, 10):
        larger = repeated_copy(source, scratch / f"times-{times}.lance", times)
        table = declared_copy(larger, scratch / "ours.lance", FIVE_COLUMNS)
        cost, after = fill_with_lancekeeper(table), time_after_append(table, runs)
        rows, peak = times * FRAGMENTS * fragment_rows, cost.peak_bytes / MIB
        print(f"{rows:<24,}{cost.seconds:>12.3f} s{peak:>10.1f} MiB{after}")

    print(f"\nPeak memory of x * 2 in one fragment, median of {runs} runs")
    for rows in (10 * fragment_rows, 100 * fragment_rows):
        print(f"{rows:<24,}{peak_bytes(scratch, rows, runs) / MIB:>10.1f} MiB")


def peak_bytes(scratch: Path, rows: int, runs: int) -> float:
    source = scratch / f"fragment-{rows}.lance"
    make_table(source, 1, rows, columns=["x"])
    peaks = []
    for _ in range(runs):
        table = declared_copy(source, scratch / "ours.lance", DOUBLED)
        peaks.append(fill_with_lancekeeper(table).peak_bytes)
        right = open_table(table).count_rows("doubled = x * 2")
        if right != rows:
            raise RuntimeError(f"only {right} of {rows} rows of {table} are right")
    return statistics.median(peaks)
