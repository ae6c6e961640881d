"""Measures a derived table: its first build, and one edit on sources of two sizes."""

import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.daemon import Daemon, running_daemon
from bench.tables import open_table, random_batches

CHUNKS = 10
MEMORY = "128MiB"
SCHEMA = pa.schema({"id": pa.string(), "title": pa.string(), "text": pa.string()})

SPLIT = """
import pyarrow as pa, pyarrow.compute as pc
def split(texts):
    lines = pc.split_pattern(texts, "\\n")
    chunks = pa.StructArray.from_arrays([lines.values], ["chunk"])
    return pa.ListArray.from_arrays(lines.offsets, chunks)
"""


def report_derived(scratch: Path, documents: int, runs: int) -> None:
    small = max(documents // 10, 1)
    print(f"Derived table: {CHUNKS} chunks a document, random keys, memory: {MEMORY}")
    print(f"An edit is one update beside the daemon, median of {runs}")
    print(f"{'':<44}{'build':>10}{'peak':>12}{'edit':>12}{'edit reads':>14}")
    for layout, fragment_rows in (("one fragment", documents), ("equal fragments", small // 10)):
        edits = []
        for size in (small, documents):
            folder = scratch / f"{fragment_rows}-{size}"
            seconds, peak, *edit = measure_size(folder, size, max(fragment_rows, 1), runs)
            name = f"{size:,} documents, {layout}"
            build = f"{seconds:>8.1f} s{peak / 2**20:>8.0f} MiB"
            print(f"{name:<44}{build}{edit[0] * 1000:>9.1f} ms{edit[1] / 1024:>10.0f} KiB")
            edits.append(edit)
        times, reads = (large / little for little, large in zip(*edits, strict=True))
        print(f"{'ratio':<66}{times:>11.2f}x{reads:>13.2f}x", flush=True)


def measure_size(folder: Path, documents: int, fragment_rows: int, runs: int) -> list[float]:
    """Returns the build's seconds and peak bytes, and an edit's seconds and bytes read."""
    docs, chunks = folder / "db" / "docs.lance", folder / "db" / "chunks.lance"
    lance.write_dataset(batches(documents), docs, SCHEMA, max_rows_per_file=fragment_rows)
    (folder / "split.py").write_text(SPLIT)
    function = {"python": "split.py:split", "interpreter": sys.executable, "batch_size": 4096}
    function |= {"inputs": ["text"], "type": "list<struct<chunk: string>>"}
    derive = {"from": str(docs), "key": "id", "carry": ["title"], "function": function}
    yaml = f"memory: {MEMORY}\ndefaults: {{settle: 0, commit_gap: 0}}\n"
    yaml += f"tables: {json.dumps([{'path': str(chunks), 'derive': derive}])}"
    keys = lance.dataset(docs).sample(runs, columns=["id"])["id"].to_pylist()
    with running_daemon(folder, chunks, yaml) as daemon:
        build = [daemon.metric("pass_duration_seconds_sum"), daemon.peak_bytes()]
        edits = [measure_edit(daemon, docs, chunks, key) for key in keys]
    if lance.dataset(chunks).count_rows() != CHUNKS * documents + len(keys):
        raise RuntimeError(f"{chunks} does not have a row for each chunk")
    return [*build, *map(statistics.median, zip(*edits, strict=True))]


def measure_edit(daemon: Daemon, docs: Path, chunks: Path, key: str) -> tuple[float, float]:
    """Takes the whole pass, which goes on after its commit."""
    rows = lance.dataset(chunks).count_rows()
    seconds, read = daemon.metric("pass_duration_seconds_sum"), daemon.bytes_read()
    open_table(docs).update(f"id = '{key}'", values_sql={"text": "concat(text, '\nmore')"})
    daemon.wait_until(lambda: lance.dataset(chunks).count_rows() > rows)
    daemon.wait_until_idle()
    time.sleep(0.05)
    return daemon.metric("pass_duration_seconds_sum") - seconds, daemon.bytes_read() - read


def batches(documents: int) -> Iterator[pa.RecordBatch]:
    rng = np.random.default_rng(0)
    for lines in random_batches(CHUNKS * documents, ["s"]):
        count = len(lines) // CHUNKS
        grouped = pa.ListArray.from_arrays(np.arange(count + 1) * CHUNKS, lines["s"])
        keys = pa.array(rng.integers(2**62, size=count)).cast(pa.string())
        columns = [keys, lines["s"].slice(0, count), pc.binary_join(grouped, "\n")]
        yield pa.record_batch(columns, schema=SCHEMA)
