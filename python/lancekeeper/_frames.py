"""Moves rows between pyarrow and the binary. pyarrow is imported only when a call needs it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ._errors import UsageError

# The binary holds a whole batch in memory.
_BATCH_BYTES = 16 << 20


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as missing:
        raise UsageError("this call needs pyarrow", remedy="Install pyarrow.") from missing
    return pyarrow


def write_frame(frame: Any, path: Path) -> None:
    """Writes a table, a data frame or a stream of batches as an Arrow IPC stream."""
    pa = _pyarrow()
    libraries = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    if not hasattr(frame, "__arrow_c_stream__") and not libraries & {"pandas", "polars"}:
        raise UsageError(
            f"{type(frame).__name__} is no source for a backfill",
            remedy="Pass a path, a pyarrow table, or a pandas or polars DataFrame.",
        )
    if "pandas" in libraries:  # an index with a name may be the key
        frame = pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))
    elif "polars" in libraries:  # its own stream has view types, which Lance does not store
        frame = frame.lazy().collect().to_arrow()
    reader = pa.RecordBatchReader.from_stream(frame)
    with pa.ipc.new_stream(str(path), reader.schema) as writer:
        for batch in reader:
            rows = max(1, len(batch) * _BATCH_BYTES // max(1, batch.nbytes))
            writer.write_table(pa.Table.from_batches([batch]), max_chunksize=rows)


def read_failed_rows(lines: bytes, selected: list[str]) -> Any:
    """Makes a table of the output of `errors --json`."""
    pa = _pyarrow()
    rows = [json.loads(line) for line in lines.splitlines()]
    text = pa.string()
    fixed = {"table": text, "column": text, "row_address": pa.uint64(), "error": text}
    columns = {key: pa.array([row[key] for row in rows], kind) for key, kind in fixed.items()}
    for name in selected:
        values = [(row.get("values") or {}).get(name) for row in rows]
        try:
            array = pa.array(values)
        except (pa.ArrowException, OverflowError):  # such as NaN, which JSON has as text
            array = pa.array([None if value is None else str(value) for value in values])
        columns[f"values.{name}" if name in fixed else name] = array
    return pa.table(columns)
