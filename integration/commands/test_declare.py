"""`declare` leaves what LanceDB 0.40's own declaration would."""

import pyarrow as pa
import pytest

from harness.binary import FAILED, USAGE

ROWS = {
    "x": pa.array([1, None], pa.int32()),
    "My Col": [1.5, 2.5],
    "s": ["a<b", "Ü"],
    "m": [{"a": 1, "a b": 2}, {"a": 3, "a b": None}],
    "l": [[1], [2, 3]],
    "v": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    "a<é>&": [1, 2],
}


@pytest.mark.lancedb40
@pytest.mark.parametrize(
    "sql",
    [
        "x * 2",
        "X  +  x",
        "coalesce(x, 0) + 1",
        "x + `My Col`",
        "m.`a b` + m.a",
        "`a<é>&` + 1",
        "lower(s)",
        "s LIKE 'a%'",
        "42",
        "m",
        "l",
        "v",
    ],
)
def test_declaration_equals_lancedb(keeper, db, sql):
    table = db.create(ROWS, {})
    reference = table.copy()
    reference.declare({"new col": sql})

    keeper.call("declare", table, "new col", sql)

    assert table.metadata("new col") == reference.metadata("new col")
    assert table.open().schema.equals(reference.open().schema, check_metadata=True)
    # The operation holds the fragments and the field ids.
    assert repr(table.operations_after(1)[0].fragments) == repr(
        reference.operations_after(1)[0].fragments
    )
    assert table.operation_names_after(1) == reference.operation_names_after(1)
    assert table.dataset().lance_schema == reference.dataset().lance_schema
    assert table.refresh("new col") == reference.refresh("new col")
    assert table.read() == reference.read()


@pytest.mark.lancedb40
def test_lancedb_honours_the_declaration(keeper, any_db):
    table = any_db.create({"x": [1, 2]}, {})
    table.index("x")
    table.delete("id = 0")
    keeper.call("declare", table, "a", "x + 1")
    keeper.call("declare", table, "b", "a * 2")
    table.append({"x": [3]})

    with pytest.raises(ValueError, match="computed"):
        table.update("id = 1", {"a": 0})
    assert table.refresh("a") == 2
    keeper.once(table)

    assert table.values("b") == [6, 8]
    assert [index.name for index in table.open().list_indices()] == ["x_idx"]


def test_new_column_does_not_inherit_a_dropped_one(keeper, db):
    table = db.create({"x": [1], "dropped": [99]}, {})
    table.open().drop_columns(["dropped"])
    keeper.call("declare", table, "c", "x * 2")
    assert table.values("c") == [None]


@pytest.mark.lancedb40
@pytest.mark.parametrize(
    ("name", "sql", "word"),
    [
        ("taken", "x + 1", "taken"),
        ("c", "absent + 1", "absent"),
        ("c", "frobnicate(x)", "frobnicate"),
        ("c", "random()", "random"),
        ("c", "sum(x)", "sum"),
        ("c", "CASE WHEN x > 0 THEN 1 ELSE 0 END", "case"),
        ("c", "x +", "expression"),
        ("a.b", "x + 1", "a.b"),
    ],
)
def test_what_lancedb_refuses_is_refused(keeper, db, name, sql, word):
    table = db.create({"x": [1], "taken": [1]}, {})
    with pytest.raises((ValueError, RuntimeError)):
        table.copy().declare({name: sql})

    with table.untouched():
        done = keeper.call("declare", table, name, sql, expect=USAGE)

    assert word in done.stderr.replace(str(table.path), "").lower()


def test_missing_table(keeper, db):
    done = keeper.call("declare", db.path / "absent.lance", "c", "1", expect=FAILED)
    assert "absent.lance" in done.stderr
