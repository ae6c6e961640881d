"""Times each filler on copies of one table, and LanceDB on what each has written."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from bench.chart import draw_bars
from bench.fillers import fill_with_lancedb, fill_with_lancekeeper, fill_with_pylance
from bench.floor import floor_seconds
from bench.tables import append_rows, check_equal, data_bytes, declared_copy, make_table, open_table
from bench.workloads import APPENDED_ROWS, FRAGMENTS, WORKLOADS

TAKES, TAKEN_ROWS = 5, 1000
SCANNED_BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Figures:
    fill: float
    after_append: float
    written_bytes: float
    scan: float
    take: float


@dataclass(frozen=True)
class Result:
    ours: Figures
    theirs: Figures
    add_columns: float
    floor: float


def report_speed(scratch: Path, fragment_rows: int, runs: int, chart: Path | None) -> None:
    source = scratch / "source.lance"
    make_table(source, FRAGMENTS, fragment_rows)
    results = {name: compare(source, computed, runs) for name, computed in WORKLOADS.items()}
    print(f"{FRAGMENTS} fragments of {fragment_rows:,} rows, median of {runs} runs")

    def table(title: str, figure: Callable[[Figures], float], unit: str, speed_up: bool) -> None:
        ratio = "speed-up" if speed_up else "ours/theirs"
        print(f"\n{title:<32}{'lancekeeper':>14}{'LanceDB':>14}{ratio:>14}")
        for name, r in results.items():
            ours, theirs = figure(r.ours), figure(r.theirs)
            times = theirs / ours if speed_up else ours / theirs
            print(f"{name:<32}{ours:>11.1f} {unit}{theirs:>11.1f} {unit}{times:>13.2f}x")

    print(f"\n{'Full fill':<32}{'lancekeeper':>14}{'LanceDB':>14}{'speed-up':>14}", end="")
    print(f"{'add_columns':>14}{'speed-up':>14}")
    for name, r in results.items():
        peers = (
            f"{1000 * peer:>11.1f} ms{peer / r.ours.fill:>13.2f}x"
            for peer in (r.theirs.fill, r.add_columns)
        )
        print(f"{name:<32}{1000 * r.ours.fill:>11.1f} ms{''.join(peers)}")
    lancedb = statistics.geometric_mean(r.theirs.fill / r.ours.fill for r in results.values())
    pylance = statistics.geometric_mean(r.add_columns / r.ours.fill for r in results.values())
    print(f"{'geometric mean':<60}{lancedb:>13.2f}x{pylance:>27.2f}x")
    title = f"After appending {APPENDED_ROWS:,} rows"
    table(title, lambda f: 1000 * f.after_append, "ms", speed_up=True)
    table("Written", lambda f: f.written_bytes / 1e6, "MB", speed_up=False)
    table("LanceDB scans it", lambda f: 1000 * f.scan, "ms", speed_up=False)
    table(f"LanceDB takes {TAKEN_ROWS:,} rows", lambda f: 1000 * f.take, "ms", speed_up=False)
    print(f"\n{'Distance from the floor':<32}{'lancekeeper':>14}{'floor':>14}{'ours/floor':>14}")
    for name, r in results.items():
        ours, floor = 1000 * r.ours.fill, 1000 * r.floor
        print(f"{name:<32}{ours:>11.1f} ms{floor:>11.1f} ms{ours / floor:>13.2f}x")

    if chart:
        bars = {
            name: {"LanceDB": r.theirs.fill, "lancekeeper": r.ours.fill, "floor": r.floor}
            for name, r in results.items()
        }
        draw_bars(chart, f"Seconds to fill {FRAGMENTS * fragment_rows:,} rows", bars)


def compare(source: Path, computed: Mapping[str, str], runs: int) -> Result:
    ours, theirs = source.with_name("ours.lance"), source.with_name("theirs.lance")
    rows = open_table(source).count_rows()
    our_runs, their_runs, additions, floors = [], [], [], []
    for _ in range(runs):
        our_runs.append(run(source, ours, computed, lambda: fill_with_lancekeeper(ours).seconds))
        floors.append(floor_seconds(source, computed, int(our_runs[-1].written_bytes)))
        their_runs.append(
            run(source, theirs, computed, lambda: fill_with_lancedb(theirs, computed))
        )
        added = declared_copy(source, source.with_name("added.lance"), {})
        additions.append(fill_with_pylance(added, computed))
        for column in computed:
            check_equal(ours, theirs, column)
            check_equal(ours, added, column, rows)
    add_columns, floor = statistics.median(additions), statistics.median(floors)
    return Result(medians(our_runs), medians(their_runs), add_columns, floor)


def medians(runs: list[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


def run(
    source: Path, path: Path, computed: Mapping[str, str], fill: Callable[[], float]
) -> Figures:
    declared_copy(source, path, computed)
    seconds = fill()
    written = data_bytes(path) - data_bytes(source)
    scan, take = time_reads(path, list(computed))
    append_rows(path, APPENDED_ROWS)
    return Figures(seconds, fill(), written, scan, take)


def time_reads(path: Path, columns: list[str]) -> tuple[float, float]:
    """Each read has a new connection, so it finds no metadata cached."""
    table = open_table(path)
    count, start = table.count_rows(), time.perf_counter()
    # With the default of 1,024 rows, handing batches to Python takes nine tenths of the time.
    for _ in table.search().select(columns).limit(None).to_batches(SCANNED_BATCH_ROWS):
        pass
    scan, takes = time.perf_counter() - start, []
    for rows in np.random.default_rng(0).integers(count, size=(TAKES, TAKEN_ROWS)):
        query = open_table(path).take_offsets(sorted(set(rows.tolist()))).select(columns)
        start = time.perf_counter()
        query.to_arrow()
        takes.append(time.perf_counter() - start)
    return scan, statistics.median(takes)
