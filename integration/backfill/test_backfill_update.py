"""`backfill --update` changes matched cells and no others."""

import lance
import pyarrow as pa
import pytest
from lancedb.index import FTS, Bitmap

from harness.backfill import backfill, refusal, write_source
from harness.binary import LEFT_OVER
from harness.zonemaps import add_zone_map, check_filters, optimized_copies, strings

UPDATE = ("--on", "id", "--update")
LARGE, PACKED = b"L" * ((4 << 20) + 1), b"P" * 70_000


def test_only_touched_fragments_are_rewritten(keeper, any_db):
    table = any_db.create({"x": [0, 1, None], "s": ["a", "b", "c"]}, {})
    table.append({"x": [3, 4, 5], "s": ["d", "e", "f"]})
    table.append({"x": [6], "s": ["g"]})
    table.delete("id = 4")
    before = table.version
    source = write_source(keeper, {"id": [5, 0, 6], "x": [None, 100, 6]})
    backfill(keeper, table, source, *UPDATE)

    assert table.values("x") == [100, 1, None, 3, None, 6]
    assert table.values("s") == list("abcdfg")
    assert table.replaced_fragments_after(before) == [[0, 1]]
    with table.untouched():
        backfill(keeper, table, source, *UPDATE)


def test_nested_values(keeper, db):
    point = pa.struct({"a": pa.int32(), "tags": pa.list_(pa.string())})
    vector = pa.list_(pa.float32(), 2)
    old = [{"a": 1, "tags": ["x"]}, {"a": None, "tags": []}, {"a": 3, "tags": None}]
    table = db.create(
        {"p": pa.array(old, point), "v": pa.array([[1, 2], None, [5, 6]], vector)}, {}
    )
    new = {"id": [1], "p": [{"a": 7, "tags": ["y", None]}], "v": [[3.5, 4]]}
    backfill(keeper, table, write_source(keeper, new), *UPDATE)
    assert table.values("p") == [old[0], new["p"][0], old[2]]
    assert table.values("v") == [[1, 2], [3.5, 4], [5, 6]]


@pytest.mark.parametrize("config", [None, Bitmap(), FTS()], ids=["btree", "bitmap", "text"])
def test_indexes_stay_right(keeper, db, config):
    table = db.create({"s": ["old", "kept"]}, {})
    table.append({"s": ["old"]})
    table.index("s") if config is None else table.open().create_index("s", config=config)
    backfill(keeper, table, write_source(keeper, {"id": [0], "s": ["new"]}), *UPDATE)

    def found(word):
        handle = table.open()
        assert len(handle.list_indices()) == 1
        query = (
            handle.search(word, query_type="fts")
            if isinstance(config, FTS)
            else handle.search().where(f"s = '{word}'")
        )
        return query.to_arrow()["id"].to_pylist()

    assert (found("new"), found("old"), found("kept")) == ([0], [2], [1])
    table.compact()
    assert (found("new"), found("old"), found("kept")) == ([0], [2], [1])


def test_zone_maps_stay_right(keeper, db):
    table = db.create(strings(0, 40), {})
    add_zone_map(table, "s")
    table.append(strings(40, 80))
    backfill(keeper, table, write_source(keeper, {"id": [1, 50], "s": ["zz", "aa"]}), *UPDATE)
    for each in (table, *optimized_copies(table)):
        check_filters(each, "s", covered=False)
    keeper.once(table)
    check_filters(table, "s")


def test_computed_columns_follow_and_cannot_be_written(keeper, db):
    table = db.create({"x": [1, 2]}, {"twice": "x * 2", "next": "twice + 1"})
    config = keeper.configure("defaults: {on_input_change: recompute}")
    keeper.once(table)
    source = write_source(keeper, {"id": [1], "x": [10]})
    report = backfill(keeper, table, source, *UPDATE, "--config", config)
    assert report["followers"] == ["twice", "next"]
    assert table.values("next") == [3, 21]
    assert table.refresh("twice", "next") == 0

    source = write_source(keeper, {"id": [1], "twice": [0]})
    assert "computed column" in refusal(keeper, table, source, *UPDATE)


def test_function_columns_follow_and_cannot_be_written(keeper, db, functions):
    table = db.create({"text": ["a", "b"]}, {})
    functions.configure(table)
    keeper.once()
    functions.calls()
    source = write_source(keeper, {"id": [1], "text": ["c"]})
    backfill(keeper, table, source, *UPDATE, "--config", functions.config)
    assert (table.values("loud"), functions.calls()) == (["A", "C"], ["c"])

    # Without the config there is no code to run, and the next pass catches up.
    source = write_source(keeper, {"id": [0], "text": ["d"]})
    said = keeper.call("backfill", table, "--from", source, *UPDATE, expect=LEFT_OVER).stdout
    assert "--config" in said
    keeper.once()
    assert table.values("loud") == ["D", "C"]

    results, fingerprints = table.read().column_names[2:]
    for column in (results, fingerprints):
        source = write_source(keeper, {"id": [1], column: [None]})
        assert "function column" in refusal(keeper, table, source, *UPDATE)


def read_blobs(table, column):
    rows = table.dataset().scanner(columns=["id", column], blob_handling="all_binary").to_table()
    return rows.sort_by("id")[column].to_pylist()


def blob_rows(values, **more):
    return pa.table({**more, "b": lance.blob_array(values)})


def test_other_blobs_stay_as_they_were(keeper, db, tmp_path):
    outside = tmp_path / "outside"
    outside.write_bytes(b"0123456789")
    part = lance.Blob(uri=outside.as_uri(), position=2, size=3)
    values = [b"change", b"", None, b"inline", PACKED, LARGE, outside.as_uri(), part, b"clear"]
    table = db.create_with_pylance(
        blob_rows(values), data_storage_version="2.2", allow_external_blob_outside_bases=True
    )
    external = table.dataset().to_table()["b"].to_pylist()[6:8]
    backfill(keeper, table, write_source(keeper, {"id": [8, 0], "b": [None, PACKED]}), *UPDATE)

    table.dataset().cleanup_old_versions(retain_versions=1, delete_unverified=True)
    kept = [b"", None, b"inline", PACKED, LARGE, b"0123456789", b"234"]
    assert read_blobs(table, "b") == [PACKED, *kept, None]
    assert table.dataset().to_table()["b"].to_pylist()[6:8] == external


def test_nested_blobs_stay_as_they_were(keeper, db):
    def albums(values, ends):
        return pa.ListArray.from_arrays(
            ends, lance.blob_array(values), pa.list_(lance.blob_field("item"))
        )

    old = albums([b"a", b"", None, LARGE, PACKED], [0, 1, 1, 5])
    table = db.create_with_pylance({"l": old}, data_storage_version="2.2")
    source = write_source(keeper, {"id": [0], "l": albums([PACKED, b"b"], [0, 2])}, "lance")
    backfill(keeper, table, source, *UPDATE)
    table.dataset().cleanup_old_versions(retain_versions=1, delete_unverified=True)
    assert read_blobs(table, "l") == [[PACKED, b"b"], [], [b"", None, LARGE, PACKED]]


def test_new_external_blobs_need_a_registered_base(keeper, db, tmp_path):
    base = tmp_path / "base"
    base.mkdir()
    inside, outside = base / "a b", tmp_path / "base.secret"
    for file in (inside, outside):
        file.write_bytes(b"elsewhere")
    bases = [lance.DatasetBasePath(base.as_uri(), name="images", id=1)]
    table = db.create_with_pylance(
        blob_rows([b"x"]), data_storage_version="2.2", initial_bases=bases
    )

    def source(file):
        return write_source(keeper, blob_rows([file.as_uri()], id=[0]), "lance")

    assert "base" in refusal(keeper, table, source(outside), *UPDATE)
    backfill(keeper, table, source(inside), *UPDATE)
    assert read_blobs(table, "b") == [b"elsewhere"]
    assert table.dataset().to_table()["b"][0]["blob_id"].as_py() == 1


def test_a_blob_column_is_added_from_a_table(keeper, db):
    table = db.create_with_pylance({"x": [0, 1, 2, 3]}, data_storage_version="2.2")
    source = write_source(keeper, blob_rows([LARGE, b"", PACKED], id=[3, 0, 1]), "lance")
    backfill(keeper, table, source, "--on", "id")
    assert read_blobs(table, "b") == [b"", PACKED, None, LARGE]
