"""LanceDB goes on working after our commits."""

from datetime import timedelta

import pyarrow as pa
import pytest

pytestmark = pytest.mark.every_judge


def upsert(handle):
    merge = handle.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(pa.table({"id": [0, 9], "x": [1, 9], "tag": ["new", "new"]}))


# Each write, and the (id, tag) rows it leaves. None changes `x`, so both contracts agree.
WRITES = {
    "append": (
        lambda handle: handle.add(pa.table({"id": [9], "x": [9], "tag": ["new"]})),
        [(0, "old"), (1, "old"), (2, "old"), (9, "new")],
    ),
    "update": (
        lambda handle: handle.update(where="id = 1", values={"tag": "new"}),
        [(0, "old"), (1, "new"), (2, "old")],
    ),
    "upsert": (upsert, [(0, "new"), (1, "old"), (2, "old"), (9, "new")]),
    "delete": (lambda handle: handle.delete("id = 1"), [(0, "old"), (2, "old")]),
}


@pytest.fixture
def table(any_db):
    table = any_db.create({"x": [1, 2], "tag": ["old", "old"]}, {"c": "x * 2"})
    table.append({"x": [3], "tag": ["old"]})
    return table


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("stale", [False, True], ids=["fresh", "stale"])
def test_write_after_a_fill(keeper, table, write, stale):
    apply, expected = WRITES[write]
    opened_before = table.open()
    keeper.once(table)

    apply(opened_before if stale else table.open())

    assert list(zip(table.values("id"), table.values("tag"), strict=True)) == expected
    assert table.values("c")[:2] == [x * 2 for x in table.values("x")[:2]]
    keeper.once(table)
    assert table.values("c") == [x * 2 for x in table.values("x")]


def test_compaction_and_cleanup(keeper, table):
    keeper.once(table)

    table.open().optimize(cleanup_older_than=timedelta(0), delete_unverified=True)

    assert len(table.fragment_ids()) == len(table.open().list_versions()) == 1
    assert table.values("c") == [2, 4, 6]
    table.append({"x": [4], "tag": ["new"]})
    keeper.once(table)
    assert table.values("c") == [2, 4, 6, 8]
    with table.untouched():
        assert table.refresh("c") == 0


def test_cleanup_spares_the_files_we_committed(keeper, table):
    keeper.once(table)

    table.dataset().cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)

    assert table.values("c") == [2, 4, 6]
    with table.untouched():
        assert table.refresh("c") == 0


def test_stale_compaction_is_refused_until_the_handle_catches_up(keeper, table):
    handle = table.open()
    keeper.once(table)

    with pytest.raises(RuntimeError, match="conflict"):
        handle.optimize()
    handle.checkout_latest()
    handle.optimize()

    assert table.values("c") == [2, 4, 6]


def test_time_travel(keeper, table):
    before = table.version
    keeper.once(table)
    table.delete("id = 0")
    handle = table.open()

    handle.checkout(before)
    assert handle.to_arrow()["c"].to_pylist() == [None] * 3
    handle.checkout(before + 1)
    assert handle.to_arrow()["c"].to_pylist() == [2, 4, 6]
    times = [entry["timestamp"] for entry in handle.list_versions()]
    assert times == sorted(times)


def test_dropping_and_renaming_columns_that_share_our_file(keeper, table):
    table.declare({"d": "x + 100"})
    keeper.once(table)

    table.open().drop_columns(["c"])
    table.open().alter_columns({"path": "d", "rename": "e"})
    table.append({"x": [4], "tag": ["new"]})
    keeper.once(table)

    assert table.values("e") == [101, 102, 103, 104]
