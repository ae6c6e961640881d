"""Times fills of many small fragments, of one huge one, and of a table with a long history."""

import statistics
from collections.abc import Mapping
from pathlib import Path

import lance

from bench.daemon import running_daemon
from bench.fillers import fill_with_lancedb, fill_with_lancekeeper
from bench.tables import append_rows, check_equal, declared_copy, make_table
from bench.workloads import APPENDED_ROWS, DOUBLED, FIVE_COLUMNS, FRAGMENTS

AFTER_APPEND = f"{'after append, no state':>24}{'with its state':>16}"


def report_fragments(scratch: Path, fragment_rows: int, runs: int) -> None:
    side = max(2, round(fragment_rows**0.5))
    source = scratch / "small.lance"
    make_table(source, side, side)
    print(f"Full fill of {side:,} fragments of {side:,} rows, median of {runs} runs")
    print(f"{'workload':<24}{'lancekeeper':>14}{'LanceDB':>14}{'speed-up':>12}")
    for name, computed in {"x * 2": DOUBLED, "five columns": FIVE_COLUMNS}.items():
        timings = [time_both(source, computed) for _ in range(runs)]
        ours, theirs = map(statistics.median, zip(*timings, strict=True))
        print(f"{name:<24}{ours:>12.3f} s{theirs:>12.3f} s{theirs / ours:>11.2f}x")

    print(f"\nFull fill of five columns in {FRAGMENTS * fragment_rows:,} rows")
    print(f"{'fragments':<24}{'lancekeeper':>14}{'cores busy':>14}")
    for fragments in (FRAGMENTS, 1):
        source = scratch / f"in-{fragments}.lance"
        make_table(source, fragments, FRAGMENTS * fragment_rows // fragments)
        costs = [
            fill_with_lancekeeper(declared_copy(source, scratch / "ours.lance", FIVE_COLUMNS))
            for _ in range(runs)
        ]
        seconds = statistics.median(cost.seconds for cost in costs)
        cores = statistics.median(cost.cpu_seconds / cost.seconds for cost in costs)
        print(f"{fragments:<24}{seconds:>12.3f} s{cores:>14.2f}")


def time_both(source: Path, computed: Mapping[str, str]) -> tuple[float, float]:
    """Returns our seconds and LanceDB's, having checked that the values agree."""
    ours = declared_copy(source, source.with_name("ours.lance"), computed)
    our_seconds = fill_with_lancekeeper(ours).seconds
    theirs = declared_copy(source, source.with_name("theirs.lance"), computed)
    their_seconds = fill_with_lancedb(theirs, computed)
    for column in computed:
        check_equal(ours, theirs, column)
    return our_seconds, their_seconds


def report_planning(scratch: Path, fragment_rows: int, runs: int) -> None:
    print(f"Five columns after appending {APPENDED_ROWS:,} rows, median of {runs} runs")
    print(f"{'fragments and versions':<24}{'full fill':>14}{AFTER_APPEND}{'in the daemon':>16}")
    for count in (max(1, fragment_rows // 1000), max(10, fragment_rows // 100)):
        source = scratch / f"source-{count}.lance"
        make_history(source, count)
        table = declared_copy(source, scratch / "ours.lance", FIVE_COLUMNS)
        full = fill_with_lancekeeper(table).seconds
        by_once, by_daemon = time_after_append(table, runs), seconds_in_daemon(table, runs)
        print(f"{count:<24,}{full:>12.3f} s{by_once}{1000 * by_daemon:>13.1f} ms")


def seconds_in_daemon(table: Path, runs: int) -> float:
    """Times the pass that fills an append, without the pause for `settle` before it."""
    with running_daemon(table.parent, table) as daemon:
        for run in range(runs):
            append_rows(table, APPENDED_ROWS)
            daemon.wait_for_fills("total", run + 1)
            daemon.wait_until_idle()
        return statistics.median(daemon.fill_seconds("total"))


def make_history(path: Path, count: int) -> None:
    """The versions come first: a manifest lists every fragment, so they would take gigabytes."""
    make_table(path, 1, 100)
    dataset = lance.dataset(path)
    for version in range(count):
        dataset.update_config({"bench": str(version)})
    make_table(path, count, 100, mode="append")


def time_after_append(table: Path, runs: int) -> str:
    """Returns the cells under AFTER_APPEND."""
    state = table.with_name("state")
    without = seconds_after_append(table, runs, None)
    fill_with_lancekeeper(table, state)
    return f"{1000 * without:>21.1f} ms{1000 * seconds_after_append(table, runs, state):>13.1f} ms"


def seconds_after_append(table: Path, runs: int, state: Path | None) -> float:
    seconds = []
    for _ in range(runs):
        append_rows(table, APPENDED_ROWS)
        seconds.append(fill_with_lancekeeper(table, state).seconds)
    if lance.dataset(table).count_rows("total IS NULL"):
        raise RuntimeError(f"{table} is not filled")
    return statistics.median(seconds)
