"""The time that a fill would take if decoding, computing and encoding were free."""

import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from lance.file import LanceFileReader

from bench.tables import SCHEMA
from bench.workloads import names_in

BLOCK_BYTES = 1 << 20


def input_ranges(file: Path, computed: Mapping[str, str]) -> list[tuple[int, int]]:
    words = names_in(" ".join(computed.values()))
    columns = LanceFileReader(str(file)).metadata().columns
    return [
        (buffer.position, buffer.size)
        for name, column in zip(SCHEMA.names, columns, strict=True)
        if name in words
        for page in column.pages
        for buffer in page.buffers
    ]


def floor_seconds(source: Path, computed: Mapping[str, str], written_bytes: int) -> float:
    """For each fragment in turn, reads the inputs' pages, then writes and syncs a file."""
    inputs = {file: input_ranges(file, computed) for file in (source / "data").iterdir()}
    block, share = memoryview(bytearray(os.urandom(BLOCK_BYTES))), written_bytes // len(inputs)
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        os.sync()
        start = time.perf_counter()
        for file, ranges in inputs.items():
            with file.open("rb", buffering=0) as stored:
                for position, size in ranges:
                    for done in range(0, size, BLOCK_BYTES):
                        os.preadv(stored.fileno(), [block[: size - done]], position + done)
            with (Path(folder) / file.name).open("wb", buffering=0) as out:
                for done in range(0, share, BLOCK_BYTES):
                    out.write(block[: share - done])
                os.fsync(out.fileno())
        return time.perf_counter() - start
