"""Times the extension of a zone map over new fragments, beside pylance's `optimize_indices`."""

import shutil
import statistics
import time
from pathlib import Path

import lance
import pyarrow as pa
from lance.file import LanceFileReader
from lance.fragment import write_fragments

from bench.fillers import fill_with_lancekeeper
from bench.tables import SCHEMA, declared_copy, make_table, random_batches

FRAGMENTS = 100


def report_zone_maps(scratch: Path, fragment_rows: int, runs: int) -> None:
    rows = max(fragment_rows // 10, 1)
    print(f"Zone map over {FRAGMENTS} new fragments of {rows:,} strings, median of {runs} runs")
    print(f"{'seeds':<24}{'lancekeeper':>14}{'pylance':>14}{'speed-up':>12}")
    source = scratch / "source.lance"
    make_table(source, 1, rows, ["s"])
    lance.dataset(source).create_scalar_index("s", "ZONEMAP")
    append(source, FRAGMENTS - 1, rows, seeded=True)
    for name, seeded in (("all present", True), ("one missing", False)):
        table = declared_copy(source, scratch / "behind.lance", {})
        append(table, 1, rows, seeded)
        timings = [time_both(table) for _ in range(runs)]
        ours, theirs = map(statistics.median, zip(*timings, strict=True))
        print(f"{name:<24}{ours:>12.3f} s{theirs:>12.3f} s{theirs / ours:>11.2f}x")


def append(table: Path, fragments: int, rows: int, seeded: bool) -> None:
    """Fragments get no seed if they are written apart, where there is no zone map."""
    schema = pa.schema([SCHEMA.field("s")])
    batches = pa.RecordBatchReader.from_batches(schema, random_batches(fragments * rows, ["s"]))
    dataset = lance.dataset(table)
    if seeded:
        dataset.insert(batches, max_rows_per_file=rows)
        return
    apart = table.with_name("apart")
    written = write_fragments(batches, apart, mode="create", data_storage_version="2.2")
    shutil.copytree(apart / "data", table / "data", dirs_exist_ok=True)
    dataset.commit(table, lance.LanceOperation.Append(written), read_version=dataset.version)


def time_both(source: Path) -> tuple[float, float]:
    """Returns our seconds and pylance's, having checked that the zones agree."""
    ours = declared_copy(source, source.with_name("ours.lance"), {})
    our_seconds = fill_with_lancekeeper(ours).seconds
    theirs = declared_copy(source, source.with_name("theirs.lance"), {})
    dataset = lance.dataset(theirs)
    start = time.perf_counter()
    dataset.optimize.optimize_indices()
    their_seconds = time.perf_counter() - start
    if not zones(ours).equals(zones(theirs)):
        raise RuntimeError(f"the zone maps of {ours} and {theirs} differ")
    return our_seconds, their_seconds


def zones(table: Path) -> pa.Table:
    (index,) = lance.dataset(table).describe_indices()
    (segment,) = index.segments
    path = table / "_indices" / segment.uuid / "zonemap.lance"
    return LanceFileReader(str(path)).read_all().to_table()
