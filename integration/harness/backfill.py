"""Writes sources for `backfill`, and runs it."""

import json
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from pyarrow import csv, feather, parquet

from harness.binary import USAGE, Argument, Lancekeeper
from harness.tables import Columns, Table

FORMATS = ["parquet", "arrow", "csv", "jsonl", "lance"]


def write_source(keeper: Lancekeeper, columns: Columns | pa.Table, kind: str = "parquet") -> Path:
    rows, path = pa.table(columns), keeper.home / f"source.{kind}"
    match kind:
        case "parquet":
            parquet.write_table(rows, path)
        case "arrow":
            feather.write_feather(rows, path)
        case "csv":
            csv.write_csv(rows, path)
        case "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows.to_pylist()))
        case "lance":
            lance.write_dataset(
                rows,
                path,
                mode="overwrite",
                data_storage_version="2.2",
                allow_external_blob_outside_bases=True,
            )
    return path


def backfill(keeper: Lancekeeper, table: Table, source: Path, *flags: Argument) -> Any:
    """Returns the JSON report, having checked the table with pylance."""
    done = keeper.call("backfill", table, "--from", source, "--json", *flags)
    table.dataset().validate()
    return json.loads(done.stdout)


def refusal(keeper: Lancekeeper, table: Table, source: Path, *flags: Argument) -> str:
    """Returns the message of a backfill that must fail and leave no trace."""
    with table.untouched():
        return keeper.call("backfill", table, "--from", source, *flags, expect=USAGE).stderr
