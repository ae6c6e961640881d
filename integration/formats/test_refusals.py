"""What cannot be done right is refused by name and left untouched; the rest is served."""

import socket

import pyarrow as pa
import pytest

from harness import tamper
from harness.binary import LEFT_OVER, USAGE


@pytest.fixture
def assert_refused(keeper, db):
    """Checks that a table is refused with all these words, while its neighbours are filled."""
    neighbours = [db.create({"x": [1]}, {"c": "x * 2"}, name) for name in ("a", "z")]

    def check(table, *words):
        with table.untouched():
            report = keeper.once(db, expect=LEFT_OVER).table()
        assert (report.state, report.commits) == ("blocked", 0)
        reasons = report.reasons.replace(str(table.path), "").lower()
        assert [word for word in words if word not in reasons] == [], reasons
        assert [each.values("c") for each in neighbours] == [[2], [2]]

    return check


@pytest.mark.parametrize("name", ["absent", "plain"])
def test_column_flag_naming_no_computed_column(keeper, db, name):
    table = db.create({"plain": [1]}, {"c": "plain * 2"})
    with table.untouched():
        done = keeper.call("once", table, "--column", name, expect=USAGE)
    assert name in done.stderr.replace(str(db.path), "")


@pytest.mark.parametrize("other_column", ["wanted", "y"], ids=["plain", "missing"])
def test_column_flag_that_only_some_tables_have(keeper, db, other_column):
    has = db.create({"x": [1]}, {"wanted": "x * 2"}, "has")
    lacks = db.create({"x": [1], other_column: [1]}, {"c": "x * 2"}, "lacks")

    with lacks.untouched():
        report = keeper.once(db, "--column", "wanted", expect=LEFT_OVER)

    assert report.table("lacks").state == "blocked"
    assert "wanted" in report.table("lacks").reasons
    assert has.values("wanted") == [2]


@pytest.mark.parametrize(
    ("metadata", "word"),
    [
        ({"computed_column.kind": "wasm"}, "wasm"),
        ({"computed_column.kind": "function"}, "function"),
        ({"computed_column.kind": None}, "kind"),
        ({"computed_column.expression": "frobnicate(x)"}, "frobnicate"),
        ({"computed_column.expression": "gone + 1"}, "gone"),
        ({"computed_column.expression": "x * 1.5"}, "int64"),
    ],
    ids=["unknown kind", "function", "no kind", "unknown call", "lost input", "other type"],
)
def test_blocked_column_blocks_only_its_dependants(keeper, db, metadata, word):
    table = db.create({"x": [1]}, {"odd": "x + 1", "after": "coalesce(odd, 0)", "good": "x * 2"})
    tamper.set_metadata(table, "odd", metadata)

    report = keeper.once(table, expect=LEFT_OVER)

    assert report.column("odd").state == report.column("after").state == "blocked"
    assert word in report.column("odd").reason.lower()
    assert "odd" in report.column("after").reason
    assert [table.values(name) for name in ("odd", "after", "good")] == [[None], [None], [2]]


@pytest.mark.parametrize("kind", ["wasm", "function"])
def test_table_whose_only_column_has_another_kind(db, assert_refused, kind):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    tamper.set_metadata(table, "c", {"computed_column.kind": kind})
    assert_refused(table, kind)


def test_dependency_cycle(keeper, db):
    table = db.create({"x": [1]}, {"hen": "x + 1", "egg": "coalesce(hen, 0)", "good": "x * 2"})
    tamper.set_metadata(table, "hen", tamper.declaration("egg + 1", ["egg"]))

    report = keeper.once(table, expect=LEFT_OVER)

    for name in ("hen", "egg"):
        assert (report.column(name).state, table.values(name)) == ("blocked", [None])
    assert all(word in report.table().reasons for word in ("cycle", "hen", "egg"))
    assert table.values("good") == [2]


def test_column_that_reads_itself(db, assert_refused):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    tamper.set_metadata(table, "c", tamper.declaration("coalesce(c, 0) + 1", ["c"]))
    assert_refused(table, "cycle")


def lsm_table(db):
    from lancedb._lancedb import LsmWriteSpec  # not in LanceDB 0.42

    key = pa.field("key", pa.int64(), nullable=False)
    table = db.create(pa.table({"key": [1], "x": [1]}, pa.schema([key, ("x", pa.int64())])), {})
    handle = table.open()
    handle.set_unenforced_primary_key("key")
    handle.set_lsm_write_spec(LsmWriteSpec.unsharded())
    return table, handle


@pytest.mark.lancedb40
def test_lsm_write_spec(db, assert_refused):
    table, _ = lsm_table(db)
    table.dataset().add_columns(tamper.doubled_x_field())
    assert_refused(table, "lsm")


@pytest.mark.lancedb40
def test_leftover_mem_wal(db, assert_refused):
    table, handle = lsm_table(db)
    merge = handle.merge_insert("key").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(table.read())
    handle.close_lsm_writers()
    handle.unset_lsm_write_spec()
    assert (table.path / "_mem_wal").is_dir()
    table.dataset().add_columns(tamper.doubled_x_field())
    assert_refused(table, "_mem_wal")


@pytest.mark.parametrize("flag", [64, 1 << 12, 1 << 40])
@pytest.mark.parametrize(
    "field", [tamper.READER_FLAGS_FIELD, tamper.WRITER_FLAGS_FIELD], ids=["reader", "writer"]
)
def test_unknown_feature_flag(db, assert_refused, field, flag):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    tamper.set_manifest_integer(table, field, flag)
    assert_refused(table, "feature")


def test_format_0_1(db, assert_refused):
    # This format cannot hold a null integer, nor have a column added without data.
    schema = pa.schema([("x", pa.int64()), tamper.doubled_x_field()])
    rows = pa.table({"x": [1], "c": [0]}, schema)
    assert_refused(db.create_with_pylance(rows, data_storage_version="0.1"), "0.1")


@pytest.mark.lancedb40
def test_format_2_3(db, assert_refused):
    table = db.create_with_pylance({"x": [1]}, data_storage_version="2.3")
    table.declare({"c": "x * 2"})
    assert_refused(table, "2.3")


@pytest.mark.parametrize("how", tamper.DAMAGE)
def test_damaged_manifest(db, assert_refused, how):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    table.append({"x": [2]})
    manifest = tamper.newest_manifest(table)
    tamper.damage(manifest, how)
    assert_refused(table, manifest.name)


@pytest.mark.parametrize("how", tamper.DAMAGE)
def test_damaged_data_file(db, assert_refused, how):
    table = db.create({"x": range(1000)}, {"c": "x * 2"})
    table.append({"x": range(1000)})
    (file,) = table.data_files()[1]
    tamper.damage(table.path / "data" / file.path, how)
    assert_refused(table, file.path)


@pytest.mark.parametrize("how", tamper.DAMAGE)
def test_damaged_deletion_file(db, assert_refused, how):
    table = db.create({"x": range(10)}, {"c": "x * 2"})
    table.delete("id = 3")
    (file,) = (table.path / "_deletions").iterdir()
    tamper.damage(file, how)
    assert_refused(table, file.name, "damaged")


def test_damaged_file_blocks_only_the_columns_that_read_it(keeper, db):
    table = db.create({"x": [1, 2]}, {})
    table.open().add_columns({"y": "x + 10"})
    table.declare({"from_x": "x * 2", "from_y": "y * 2"})
    _, y_file = table.data_files()[0]
    tamper.damage(table.path / "data" / y_file.path, "truncated")

    report = keeper.once(table, expect=LEFT_OVER)

    assert report.column("from_y").state == "blocked"
    filled = table.open().search().select(["from_x", "from_y"]).to_arrow().to_pydict()
    assert filled == {"from_x": [2, 4], "from_y": [None, None]}


def test_dynamodb_commit_store_is_refused_without_a_request(keeper, db):
    local = db.create({"x": [1]}, {"c": "x * 2"})
    with socket.create_server(("127.0.0.1", 0)) as endpoint:
        # Should the refusal ever break, requests come here and go nowhere else.
        keeper.environment |= {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{endpoint.getsockname()[1]}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "test",
        }
        report = keeper.once("s3+ddb://bucket/remote.lance?ddbTableName=x", db, expect=LEFT_OVER)

        endpoint.setblocking(False)
        with pytest.raises(BlockingIOError):
            endpoint.accept()

    (remote,) = (table for table in report.tables if table.table.startswith("s3+ddb://"))
    assert remote.state == "blocked"
    assert "s3+ddb" in remote.reason
    assert local.values("c") == [2]
