"""Deleted rows never reach an expression."""

import pyarrow as pa
import pytest

pytestmark = pytest.mark.every_judge


@pytest.mark.parametrize(
    ("deleted_every", "suffix"), [(5000, ".arrow"), (2, ".bin")], ids=["array", "bitmap"]
)
def test_deleted_rows_are_not_evaluated(keeper, any_db, deleted_every, suffix):
    xs = [0 if row % deleted_every == 0 else row % 7 + 1 for row in range(20_000)]
    table = any_db.create({"x": xs}, {"c": "10 / x"})
    table.delete("x = 0")
    assert {file.suffix for file in (table.path / "_deletions").iterdir()} == {suffix}

    column = keeper.once(table).column("c")

    assert table.values("c") == [10 // x for x in xs if x]
    assert (column.rows_computed, column.rows_failed) == (len(xs) - xs.count(0), 0)


def test_non_nullable_inputs_beside_deleted_rows(keeper, any_db):
    schema = pa.schema([pa.field("x", pa.int64(), False), pa.field("s", pa.string(), False)])
    rows = pa.table({"x": [1, 0, 5], "s": ["a", "b", "c"]}, schema)
    table = any_db.create(rows, {"c": "10 / x", "u": "upper(s)"})
    assert not table.open().schema.field("x").nullable
    table.delete("x = 0")

    keeper.once(table)

    assert (table.values("c"), table.values("u")) == ([10, 2], ["A", "C"])


def test_delete_after_a_fill_needs_no_commit(keeper, db):
    table = db.create({"x": [1, 2, 3]}, {"c": "x * 2"})
    keeper.once(table)
    table.delete("id = 1")

    with table.untouched():
        assert keeper.once(table).column("c").rows_computed == 0


def test_fragment_deleted_whole(keeper, db):
    table = db.create({"x": [0, 0]}, {"c": "10 / x"})
    table.append({"x": [5]})
    table.delete("x = 0")
    keeper.once(table)
    assert table.values("c") == [2]
