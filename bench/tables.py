"""Makes, copies and compares the tables that are measured."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import lance
import lancedb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SCHEMA = pa.schema({"x": pa.int32(), "p": pa.float64(), "s": pa.string()})
WORDS = ["Amber", "basalt", "Cedar", "delta", "Ember", "fjord", "Granite", "harbour", "Indigo"]
BATCH_ROWS = 100_000


def random_batches(rows: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yields `x` below 100,000, prices `p`, and about 35 bytes of words and digits in `s`."""
    rng = np.random.default_rng(0)

    def text(count: int) -> pa.Array:
        words = [pa.array(WORDS).take(rng.integers(len(WORDS), size=count)) for _ in range(4)]
        digits = pa.array(rng.integers(10_000_000, size=count)).cast(pa.string())
        return pc.binary_join_element_wise(*words, digits, " ")

    makers = {
        "x": lambda count: rng.integers(100_000, size=count, dtype=np.int32),
        "p": lambda count: rng.random(count) * 1000,
        "s": text,
    }
    for start in range(0, rows, BATCH_ROWS):
        count = min(BATCH_ROWS, rows - start)
        yield pa.record_batch({name: makers[name](count) for name in columns})


def make_table(
    path: Path,
    fragments: int,
    fragment_rows: int,
    columns: Sequence[str] = SCHEMA.names,
    mode: str = "create",
) -> None:
    # pylance, because LanceDB has no setting for the size of a fragment.
    lance.write_dataset(
        random_batches(fragments * fragment_rows, columns),
        path,
        schema=pa.schema([SCHEMA.field(name) for name in columns]),
        mode=mode,
        max_rows_per_file=fragment_rows,
        data_storage_version="2.2",
    )


def manifest_path(table: Path, version: int) -> Path:
    return table / "_versions" / f"{2**64 - 1 - version:020}.manifest"


def open_table(path: Path) -> Any:
    return lancedb.connect(path.parent).open_table(path.stem)


def declared_copy(source: Path, path: Path, computed: Mapping[str, str]) -> Path:
    """Replaces `path` with a copy of `source` whose computed columns are declared and empty."""
    shutil.rmtree(path, ignore_errors=True)
    # Lance never changes a file, so links will do, and both fillers read the same cached pages.
    shutil.copytree(source, path, copy_function=os.link)
    for name, expression in computed.items():
        open_table(path).add_columns(computed={name: expression})
    # Or the next fsync that is timed would pay for these writes too.
    os.sync()
    return path


def repeated_copy(source: Path, path: Path, times: int) -> Path:
    """Makes a table with each fragment of `source` several times, under names of its own."""
    fragments = []
    (path / "data").mkdir(parents=True)
    for turn in range(times):
        for fragment in lance.dataset(source).get_fragments():
            described = fragment.metadata.to_json()
            for file in described["files"]:
                os.link(source / "data" / file["path"], path / "data" / f"{turn}-{file['path']}")
                file["path"] = f"{turn}-{file['path']}"
            fragments.append(lance.FragmentMetadata.from_json(json.dumps(described | {"id": 0})))
    lance.LanceDataset.commit(path, lance.LanceOperation.Overwrite(SCHEMA, fragments))
    return path


def append_rows(path: Path, rows: int) -> None:
    open_table(path).add(pa.Table.from_batches(random_batches(rows, SCHEMA.names)))
    os.sync()


def data_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in (path / "data").iterdir())


def check_equal(ours: Path, theirs: Path, column: str, rows: int | None = None) -> None:
    """Compares the first rows of a column, by default all."""
    got, want = (lance.dataset(path).to_table([column], limit=rows) for path in (ours, theirs))
    if not got.equals(want):
        raise RuntimeError(f"column {column} differs between {ours} and {theirs}")
