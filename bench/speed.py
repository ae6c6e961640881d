"""Times a full fill by each filler, on copies of one table."""

import statistics
from pathlib import Path

from bench.fillers import fill_with_lancedb, fill_with_lancekeeper
from bench.tables import check_equal, declared_copy, make_table

FRAGMENTS = 10

# A workload is a name and its computed columns, inputs before dependants.
WORKLOADS = {
    "x * 2": {"doubled": "x * 2"},
}


def report_speed(scratch: Path, fragment_rows: int, runs: int) -> None:
    source = scratch / "source.lance"
    make_table(source, FRAGMENTS, fragment_rows)
    print(f"Full fill of {FRAGMENTS} fragments of {fragment_rows:,} rows, median of {runs} runs")
    print(f"{'workload':<24}{'lancekeeper':>14}{'LanceDB':>14}{'speed-up':>12}")
    for name, computed in WORKLOADS.items():
        timings = [time_both(source, computed) for _ in range(runs)]
        ours, theirs = map(statistics.median, zip(*timings, strict=True))
        print(f"{name:<24}{ours:>12.3f} s{theirs:>12.3f} s{theirs / ours:>11.2f}x")


def time_both(source: Path, computed: dict[str, str]) -> tuple[float, float]:
    """Returns our seconds and LanceDB's, having checked that the values agree."""
    ours = declared_copy(source, source.with_name("ours.lance"), computed)
    our_seconds = fill_with_lancekeeper(ours).seconds
    theirs = declared_copy(source, source.with_name("theirs.lance"), computed)
    their_seconds = fill_with_lancedb(theirs, computed)
    for column in computed:
        check_equal(ours, theirs, column)
    return our_seconds, their_seconds
