"""Measures our peak memory as one fragment grows."""

import statistics
from pathlib import Path

from bench.fillers import fill_with_lancekeeper
from bench.tables import declared_copy, make_table, open_table

SCALES = (1, 10, 40)


def report_memory(scratch: Path, fragment_rows: int, runs: int) -> None:
    print(f"Peak memory of lancekeeper filling x * 2 in one fragment, median of {runs} runs")
    print(f"{'rows':<24}{'peak':>14}{'growth':>14}")
    peaks = {
        scale * fragment_rows: peak_bytes(scratch, scale * fragment_rows, runs) for scale in SCALES
    }
    for rows, peak in peaks.items():
        print(f"{rows:<24,}{peak / 2**20:>10.1f} MiB{peak / peaks[min(peaks)]:>13.2f}x")


def peak_bytes(scratch: Path, rows: int, runs: int) -> float:
    source = scratch / f"fragment-{rows}.lance"
    make_table(source, 1, rows, columns=["x"])
    peaks = []
    for _ in range(runs):
        table = declared_copy(source, scratch / "ours.lance", {"doubled": "x * 2"})
        peaks.append(fill_with_lancekeeper(table).peak_bytes)
        right = open_table(table).count_rows("doubled = x * 2")
        if right != rows:
            raise RuntimeError(f"only {right} of {rows} rows of {table} are right")
    return statistics.median(peaks)
