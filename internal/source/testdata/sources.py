"""Writes the same rows in every typed format into the folder argv[1]."""

import datetime as dt
import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
from lance.blob import Blob, blob_array

os.chdir(sys.argv[1])
ROWS = 700
NAN = float("nan")


def column(values, type):
    return pa.array([None if i % 7 == 3 else values[i % len(values)] for i in range(ROWS)], type)


def write(name, table):
    pq.write_table(table, name + ".parquet", row_group_size=300, data_page_size=200)
    write_ipc(name, table)


def write_ipc(name, table):
    with pa.ipc.new_file(name + ".arrow", table.schema) as w:
        w.write_table(table, 300)
    with pa.ipc.new_stream(
        name + ".arrows", table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as w:
        w.write_table(table, 300)


plain = pa.table(
    {
        "id": pa.array(range(ROWS)),
        "flag": column([True, False, False], pa.bool_()),
        "big": column([2**64 - 1, 0], pa.uint64()),
        "real": column([0.1, -0.0, float("inf")], pa.float64()),
        "text": column(["", "é", "more than twelve bytes"], pa.string()),
        "bytes": column([b"\xff", b""], pa.large_binary()),
        "pair": column([b"ab", b"cd"], pa.binary(2)),
        "price": column([Decimal("-1.50"), Decimal("99999999.99")], pa.decimal128(10, 2)),
        "day": column([dt.date(1969, 1, 2)], pa.date32()),
        "at": column([1, -1000], pa.timestamp("us", "Europe/Paris")),
        "local": column([1, -1000], pa.timestamp("ms")),
        "span": column([5], pa.duration("s")),
        "spans": column([[5, None], []], pa.list_(pa.duration("us"))),
        "half": column([1.5, -2], pa.float32()).cast(pa.float16()),
        "vector": column([[1, 2], [3, 4.5]], pa.list_(pa.float32(), 2)),
        "tags": column([["a", None], [], ["b"]], pa.list_(pa.string())),
        "nested": column(
            [{"a": 1, "b": [[1], None]}, {"a": None, "b": []}],
            pa.struct({"a": pa.int8(), "b": pa.large_list(pa.list_(pa.int32()))}),
        ),
        "map": column([[("k", 1), ("l", None)], []], pa.map_(pa.string(), pa.int32())),
    }
)
plain = plain.append_column("category", plain["text"]).append_column("view", plain["text"])
with pa.ipc.new_file("want.arrow", plain.schema) as w:
    w.write_table(plain)
coded = plain.set_column(
    plain.num_columns - 2, "category", plain["text"].cast(pa.dictionary(pa.int8(), pa.string()))
)
write("all", coded.set_column(plain.num_columns - 1, "view", plain["text"].cast(pa.string_view())))

Path("parts").mkdir()
for i, codec in enumerate(["snappy", "gzip"]):
    pq.write_table(
        plain.slice(i * 400, 400),
        f"parts/part-{i}.parquet",
        compression=codec,
        data_page_version="2.0",
    )
doomed = plain.slice(0, 50).set_column(0, "id", pa.array([-1] * 50))
rows = pa.concat_tables([plain.slice(0, 100), doomed, plain.slice(100)])
lance.write_dataset(rows, "all.lance", max_rows_per_file=400, data_storage_version="2.2").delete(
    "id < 0"
)

outside = Path("outside").absolute()
outside.mkdir()
(outside / "a b").write_bytes(b"0123456789")
blobs = blob_array(
    [
        b"abc",
        b"",
        None,
        Blob.from_uri(str(outside / "a b"), position=2, size=3),
        b"x" * 70000,
    ]
)
lists = pa.ListArray.from_arrays([0, 2, 2, 3, 4, 5], blobs)
table = pa.table({"blob": blobs, "blobs": lists})
write("blobs", table)
base = lance.DatasetBasePath(str(outside), name="outside", id=1)
lance.write_dataset(table, "blobs.lance", data_storage_version="2.2", initial_bases=[base])

pq.write_table(
    pa.table(
        {
            "address": [1, 2**40],
            "signed": [1, -1],
            "odd": [0, 2**53 + 1],
            "whole": [3.0, None],
            "real": [0.1, 1e300],
            "list": [[1.0, 2.0], [3.0]],
            "ms": pa.array([1000, 1500], pa.timestamp("ms")),
            "price": [Decimal("1.10"), Decimal("2.00")],
            "bytes": [b"a", b"\xff"],
            "struct": [{"b": 1, "a": "x"}, None],
            "nothing": pa.nulls(2),
            "all_nan": pa.array([[1, 2], [NAN, NAN]], pa.list_(pa.float32(), 2)),
            "one_nan": pa.array([[1, 2], [3, NAN]], pa.list_(pa.float64(), 2)),
            "one_null": pa.array([[1, 2], [None, 4]], pa.list_(pa.float32(), 2)),
        }
    ),
    "convert.parquet",
)
far = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1), None]
times = pa.table(
    {"v": pa.array([1, -1, 1], pa.timestamp("ns")), "far": far, "list": [far, [], None]}
)
pq.write_table(times, "int96.parquet", use_deprecated_int96_timestamps=True)

spans = [pa.MonthDayNano([0, 1, -(10**6)]), None]
write_ipc("interval", pa.table({"days": spans, "months": [None, pa.MonthDayNano([1, 0, 0])]}))


def with_index(rows):
    """Has the metadata that pandas writes for the index id = 9, 7, 5."""
    index = {"kind": "range", "name": "id", "start": 9, "stop": 4, "step": -2}
    return pa.table({"v": range(rows)}, metadata={"pandas": json.dumps({"index_columns": [index]})})


write("indexed", with_index(3))
write("filtered", with_index(2))
pq.write_table(pa.table({"id": range(200_000), "wide": ["x" * 100] * 200_000}), "long.parquet")
