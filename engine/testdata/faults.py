"""Makes the tables of the fault tests, and judges what the faults have left of them."""

import hashlib
import os
import sys
import warnings
from pathlib import Path
from typing import Any

os.environ["LANCEDB_LOG"] = "error"
warnings.simplefilter("ignore")

import lance  # noqa: E402
import lancedb  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402
from lance.indices import IndexConfig  # noqa: E402

BLOBS = [b"a", b"bbb", b"cccccc", None]  # inline, packed and dedicated
DIGESTS = [blob and hashlib.sha256(blob).digest() for blob in BLOBS]
NULLS = [None] * 4

# For each job and column, the values before it and after it, in the order of the ids.
VALUES: dict[str, dict[str, tuple[list[Any], list[Any]]]] = {
    "fill": {"a": (NULLS, [2, 4, 6, 8]), "b": (NULLS, [3, 5, 7, 9])},
    "recompute": {"a": ([2, 4, 6, 8], [20, 4, 6, 8])},
    "blobs": {"copy": (NULLS, BLOBS), "digest": (NULLS, DIGESTS)},
    "harvest": {"x": ([1, 2, 3, 4], [1, 2, 3, 4])},
    "evict": {"a": (NULLS, [2, 4, 6, 8])},
    "add": {"n": (NULLS, [10, None, 30, None])},
    "update": {"x": ([1, 2, 3, 4], [10, 2, 30, 4])},
}
BACKFILLS = {"add": "n", "update": "x"}


def rows(*ids: int) -> pa.Table:
    return pa.table({"id": ids, "x": ids})


def zone_map(path: Path, column: str) -> None:
    config = IndexConfig(index_type="zonemap", parameters={"rows_per_zone": 2, "use_seeds": True})
    lance.dataset(path).create_scalar_index(column, config)


def make(job: str, home: Path) -> None:
    db, path = lancedb.connect(home), home / "t.lance"
    if job == "blobs":
        field = lance.blob_field("b", inline_size_threshold=2, dedicated_size_threshold=5)
        schema = pa.schema([pa.field("id", pa.int64()), field])
        data = pa.table([[1, 2, 3, 4], lance.blob_array(BLOBS)], schema=schema)
        lance.write_dataset(data, path, data_storage_version="2.2")
        db.open_table("t").add_columns(computed={"copy": "b", "digest": "sha256(b)"})
        return
    table = db.create_table("t", rows(1, 2, 9))
    if job in ("harvest", "update"):
        zone_map(path, "x")
        table.checkout_latest()
    table.add(rows(3, 4))
    table.delete("id = 9")
    if job in BACKFILLS:
        pq.write_table(pa.table({"id": [1, 3], BACKFILLS[job]: [10, 30]}), home / "source.parquet")
    elif job != "harvest":
        declared = {"a": "x * 2", "b": "coalesce(a, 0) + 1"}
        table.add_columns(computed={name: declared[name] for name in VALUES[job]})
    if job == "evict":
        zone_map(path, "a")
    if job == "recompute":
        table.refresh_column("a")
        table.create_scalar_index("id")
        table.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [1], "x": [10]}))


def check_version(job: str, data: Any) -> bool:
    """Returns whether the job is done in this version."""
    data.validate()
    found = data.scanner(blob_handling="all_binary").to_table().sort_by("id").to_pydict()
    assert found["id"] == [1, 2, 3, 4], found
    done = True
    for column, (before, after) in VALUES[job].items():
        values = found.get(column, NULLS)
        assert all(v in pair for v, *pair in zip(values, before, after, strict=True)), found
        assert job not in BACKFILLS or values in (before, after), found
        done = done and values == after
    for index in data.describe_indices():
        (column,) = index.field_names
        for test in ("IS NULL", *(f"= {v}" for v in found[column][::2] if v is not None)):
            scanned, indexed = (
                sorted(
                    data.to_table(["id"], f"{column} {test}", use_scalar_index=use)[
                        "id"
                    ].to_pylist()
                )
                for use in (False, True)
            )
            assert scanned == indexed, (column, test)
    return done


def check_table(job: str, path: Path, first: int, finished: bool) -> None:
    head = lance.dataset(path)
    versions = [head.checkout_version(number) for number in range(first, head.version + 1)]
    done = [check_version(job, version) for version in versions]
    assert all(head.read_transaction(version.version) for version in versions)
    if not finished:
        return
    assert done[-1]
    fragments = {fragment.fragment_id for fragment in head.get_fragments()}
    if job in ("harvest", "evict"):
        ((segment,),) = (index.segments for index in head.describe_indices())
        assert set(segment.fragment_ids) == fragments
    if job not in (*BACKFILLS, "harvest"):
        table = lancedb.connect(path.parent).open_table("t")
        assert not any(table.refresh_column(column).rows_filled for column in VALUES[job])
        assert table.version == head.version


def judge(job: str, home: Path) -> None:
    """Each table takes its turn at the path that it was written at, which its signatures cover."""
    path = home / "t.lance"
    first = lance.dataset(path).version
    path.rename(home / "first")
    for case in sorted(home.glob("case-*")):
        (case / "t.lance").rename(path)
        try:
            check_table(job, path, first, (case / "finished").exists())
        except BaseException as error:
            error.add_note(f"{job}: {(case / 'fault').read_text()}")
            raise
        path.rename(case / "t.lance")


for name in sys.argv[3:]:
    {"make": make, "judge": judge}[sys.argv[1]](name, Path(sys.argv[2], name))
