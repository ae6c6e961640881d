"""Measures our peak memory over far more blob bytes than it."""

import hashlib
import statistics
from collections.abc import Iterator
from pathlib import Path

import lance
import pyarrow as pa

from bench.fillers import fill_with_lancekeeper
from bench.tables import declared_copy

BLOBS = 264
WORKLOADS = ["sha256(image)", "image"]


def report_blobs(scratch: Path, fragment_rows: int, runs: int) -> None:
    blob_bytes = fragment_rows * 2**23 // 1_000_000
    schema = pa.schema([lance.blob_field("image")])

    def payload(row: int) -> bytes:
        return row.to_bytes(2) * (blob_bytes // 2)

    def batches() -> Iterator[pa.RecordBatch]:
        for row in range(BLOBS):
            yield pa.record_batch([lance.blob_array([payload(row)])], schema=schema)

    source = scratch / "source.lance"
    lance.write_dataset(
        batches(), source, schema, max_rows_per_file=BLOBS // 4, data_storage_version="2.2"
    )
    print(f"Peak memory over {BLOBS} blobs of {blob_bytes:,} bytes, median of {runs} runs")
    for expression in WORKLOADS:
        peaks = []
        for _ in range(runs):
            table = declared_copy(source, scratch / "ours.lance", {"out": expression})
            peaks.append(fill_with_lancekeeper(table).peak_bytes)
            scan = lance.dataset(table).scanner(
                ["out"], offset=BLOBS - 1, blob_handling="all_binary"
            )
            last = payload(BLOBS - 1)
            want = last if expression == "image" else hashlib.sha256(last).digest()
            if scan.to_table()["out"].to_pylist() != [want]:
                raise RuntimeError(f"{expression} is wrong in {table}")
        print(f"{expression:<24}{statistics.median(peaks) / 2**20:>10.1f} MiB")
