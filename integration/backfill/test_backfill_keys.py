"""A key finds its own row, whichever type and spelling the source gives it."""

import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.backfill import backfill, refusal, write_source

ONE, TWO = uuid.UUID(int=1), uuid.UUID("6f1c2a9e-0000-4000-8000-00000000abcd")
UUIDS = pa.array([ONE.bytes, TWO.bytes], pa.uuid())
NAN = float("nan")


@pytest.mark.parametrize(
    ("kind", "in_table", "in_source"),
    [
        ("parquet", ["7", "-8"], [-8, None, None]),
        ("parquet", ["7", "8"], [8.0, NAN, NAN]),
        ("parquet", ["7", "8"], [Decimal(8), None, None]),
        ("parquet", [7, 8], ["8", "", "<NA>"]),
        ("parquet", [NAN, 0.5], [0.5, NAN, NAN]),
        ("parquet", [str(ONE), str(TWO)], pa.array([TWO.bytes, None, None], pa.uuid())),
        ("arrow", UUIDS, [TWO.hex, "", "None"]),
        ("csv", UUIDS, [str(TWO).upper(), "NULL", None]),
        ("csv", [7, 2**53 - 1], [f"{2**53 - 1}.0", "NaN", "nan"]),
        ("csv", ["a", "NA"], ["NA", r"\N", r"\N"]),
        ("jsonl", ["NaN", "8"], [8, NAN, NAN]),
    ],
)
def test_a_key_converts_and_a_missing_one_matches_nothing(keeper, db, kind, in_table, in_source):
    table = db.create_with_pylance({"k": in_table})
    source = write_source(keeper, {"k": in_source, "v": [1, 2, 3]}, kind)
    assert backfill(keeper, table, source, "--on", "k")["source_rows_unmatched"] == 2
    assert table.values("v") == [None, 1]


@pytest.mark.parametrize(
    ("kind", "in_table", "in_source", "message"),
    [
        ("parquet", [2**53], [float(2**53 + 1)], "2^53"),
        ("parquet", [str(2**53)], [float(2**53 + 1)], "2^53"),
        ("parquet", [2**24], pa.array([2.0**24 + 1], pa.float32()), "2^24"),
        ("parquet", pa.array([2**24], pa.float32()), [2.0**24 + 1], "2^24"),
        ("csv", [-(2**53)], [f"-{2**53}.0"], "2^53"),
        ("jsonl", [2**53], [float(2**53 + 1)], "2^53"),
        ("csv", UUIDS, ["6f1c2a9e"], "not a UUID"),
        ("csv", ["NA"], ["NA", "NA"], "duplicate key"),
    ],
)
def test_a_key_that_may_name_another_row_is_refused(keeper, db, kind, in_table, in_source, message):
    table = db.create_with_pylance({"k": in_table})
    source = write_source(keeper, {"k": in_source, "v": range(len(in_source))}, kind)
    assert message in refusal(keeper, table, source, "--on", "k")
