"""Blobs as inputs and as outputs."""

import hashlib
import random

import lance
import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER
from harness.tables import Table

SIZES = [0, 1, 65_536, 65_537, 100_000, (4 << 20) + 1]
PAYLOADS = [None, *(random.Random(size).randbytes(size) for size in SIZES)]
INLINE, PACKED, DEDICATED = range(3)


def blob_table(db, values, name="t", field=None, **options):
    field = field or lance.blob_field("b")
    rows = pa.table([lance.blob_array(values)], schema=pa.schema([field]))
    return db.create_with_pylance(rows, name, data_storage_version="2.2", **options)


def payloads(table, column):
    rows = table.dataset().scanner(columns=["id", column], blob_handling="all_binary").to_table()
    return rows.sort_by("id")[column].to_pylist()


def descriptors(table, column):
    return table.dataset().to_table(columns=[column])[column].to_pylist()


def digests(values):
    return [value if value is None else hashlib.sha256(value).digest() for value in values]


def test_every_kind_is_an_input_and_a_copy_is_a_blob(keeper, db):
    table = blob_table(db, PAYLOADS)
    table.declare({"digest": "sha256(b)", "copy": "b", "again": "sha256(copy)"})
    keeper.once(table)

    assert payloads(table, "copy") == PAYLOADS
    assert payloads(table, "digest") == payloads(table, "again") == digests(PAYLOADS)
    kinds = [each and each["kind"] for each in descriptors(table, "copy")]
    assert kinds == [None, INLINE, INLINE, INLINE, PACKED, PACKED, DEDICATED]
    with table.untouched():
        assert table.refresh("digest", "copy", "again") == 0
        keeper.forget()
        keeper.once(table)
        keeper.call("verify", table)

    table.delete("id = 2")
    table.dataset().optimize.compact_files(materialize_deletions_threshold=0)
    table.dataset().cleanup_old_versions(retain_versions=1, delete_unverified=True)
    keeper.once(table)
    assert payloads(table, "copy") == PAYLOADS[:2] + PAYLOADS[3:]


def test_a_copy_honours_its_own_thresholds(keeper, db):
    field = lance.blob_field(
        "b", inline_size_threshold=2, dedicated_size_threshold=5, pack_file_size_threshold=7
    )
    values = [b"ab", b"abc", b"abcd", b"abcde", b"abcdef"]
    table = blob_table(db, values, field=field)
    theirs = table.copy()
    keeper.call("declare", table, "copy", "b")
    theirs.declare({"copy": "b"})
    assert table.dataset().schema.equals(theirs.dataset().schema, check_metadata=True)

    keeper.once(table)
    theirs.refresh("copy")
    assert payloads(table, "copy") == values
    places = [[(d["kind"], d["blob_id"]) for d in descriptors(t, "copy")] for t in (table, theirs)]
    assert places[0] == places[1]


def test_blobs_in_structs_and_lists(keeper, db):
    blobs, rows = lance.blob_array(PAYLOADS), len(PAYLOADS)
    struct = pa.StructArray.from_arrays(
        [blobs, pa.array(range(rows))],
        fields=[lance.blob_field("image"), pa.field("n", pa.int64())],
    )
    ends = [0, 3, 3, *[rows] * (rows - 2)]
    lists = pa.ListArray.from_arrays(ends, blobs, pa.list_(lance.blob_field("item")))
    table = db.create_with_pylance({"st": struct, "l": lists}, data_storage_version="2.2")
    table.declare({"digest": "sha256(st.image)", "image": "st.image", "all": "l", "n": "st.n + 1"})
    keeper.once(table)

    assert payloads(table, "digest") == digests(PAYLOADS)
    assert payloads(table, "image") == PAYLOADS
    assert payloads(table, "all") == [PAYLOADS[:3], [], PAYLOADS[3:], *[[]] * (rows - 3)]
    with table.untouched():
        assert table.refresh("digest", "image", "n") == 0


def test_rows_that_are_not_being_filled_are_not_fetched(keeper, db):
    large = PAYLOADS[-1]
    table = blob_table(db, [large, b"small"])
    table.declare({"digest": "sha256(b)"})
    table.delete("id = 0")
    (dedicated,) = table.path.glob("data/*/*.blob")
    dedicated.unlink()
    keeper.once(table)
    assert payloads(table, "digest") == digests([b"small"])


def test_external_blobs_are_read_only_where_allowed(keeper, db, tmp_path):
    allowed, secret = tmp_path / "my images", tmp_path / "my images.secret"
    for folder in (allowed, secret):
        folder.mkdir()
        (folder / "a").write_bytes(b"0123456789")
    values = [
        b"inline",
        (allowed / "a").as_uri(),
        lance.Blob(uri=(allowed / "a").as_uri(), position=2, size=3),
        (secret / "a").as_uri(),
        f"{allowed.as_uri()}/../{secret.name}/a",
    ]
    table = blob_table(db, values, allow_external_blob_outside_bases=True)
    table.declare({"copy": "b"})

    column = keeper.once(table, expect=LEFT_OVER).column("copy")
    assert column.rows_failed == 4
    assert all("external_blobs" in failure.error for failure in column.failures)

    keeper.configure(f"defaults: {{external_blobs: ['{allowed}']}}")
    assert keeper.once(table, expect=LEFT_OVER).column("copy").rows_failed == 2
    assert payloads(table, "copy") == [b"inline", b"0123456789", b"234", None, None]


def test_external_blobs_under_a_registered_base(keeper, db, tmp_path):
    base = tmp_path / "base"
    (base / "sub dir").mkdir(parents=True)
    for name in ("sub dir/a", "gone"):
        (base / name).write_bytes(b"kept elsewhere")
    bases = [lance.DatasetBasePath(base.as_uri(), name="images", id=1)]
    uris = [(base / name).as_uri() for name in ("sub dir/a", "gone")]
    table = blob_table(db, uris, initial_bases=bases)
    table.declare({"digest": "sha256(b)"})
    (base / "gone").unlink()

    assert keeper.once(table, expect=LEFT_OVER).column("digest").rows_failed == 1
    assert payloads(table, "digest") == digests([b"kept elsewhere", None])


@pytest.mark.parametrize("file_format", ["2.0", "2.1"])
def test_blobs_of_version_1(keeper, db, file_format):
    field = pa.field("b", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    rows = pa.table([PAYLOADS], schema=pa.schema([field]))
    table = db.create_with_pylance(rows, data_storage_version=file_format)
    keeper.call("declare", table, "digest", "sha256(b)")
    table.declare({"copy": "b"})
    keeper.once(table)
    assert descriptors(table, "digest") == digests(PAYLOADS)
    # LanceDB 0.40 declares the copy as plain binary too, though its own refresh then fails.
    assert table.read()["copy"].equals(pa.chunked_array([PAYLOADS], pa.large_binary()))


def test_a_shallow_clone_is_filled_and_its_source_left_alone(keeper, db):
    source = blob_table(db, PAYLOADS, "source")
    source.delete("id = 1")
    source.declare({"digest": "sha256(b)", "next": "id + 1"})
    source.refresh("next")
    source.dataset().shallow_clone(str(db.path / "t.lance"), source.version)
    clone = Table(db.path / "t.lance")

    with source.untouched():
        keeper.once(clone)
    assert payloads(clone, "digest") == digests(PAYLOADS[:1] + PAYLOADS[2:])
    with clone.untouched():
        assert clone.refresh("digest", "next") == 0
