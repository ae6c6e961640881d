"""An expression names its inputs, but must not follow a name to another column."""

import lance
import pyarrow as pa
import pytest

from harness import tamper
from harness.binary import LEFT_OVER
from harness.tables import Table


def rename(table, old, new):
    table.dataset().alter_columns({"path": old, "name": new})


def add_new_a(table):
    table.dataset().add_columns({"a": "CAST(100 AS BIGINT)"})


def assert_blocked(keeper, table, *words):
    with table.untouched():
        report = keeper.once(table, expect=LEFT_OVER)
    assert report.column("b").state == "blocked"
    assert [word for word in words if word not in report.column("b").reason] == []


TAKEOVERS = {
    "a new column": lambda t: (rename(t, "a", "old"), add_new_a(t)),
    "an older column": lambda t: (rename(t, "a", "old"), rename(t, "z", "a")),
    "a new column after a drop": lambda t: (t.dataset().drop_columns(["a"]), add_new_a(t)),
    "an older column after a drop": lambda t: (
        t.dataset().drop_columns(["a"]),
        rename(t, "z", "a"),
    ),
}


@pytest.mark.parametrize("contract", ["keep", "recompute"])
@pytest.mark.parametrize("takeover", TAKEOVERS)
def test_another_column_takes_the_name(keeper, db, takeover, contract):
    keeper.configure(f"defaults: {{on_input_change: {contract}}}")
    table = db.create({"a": [10], "z": [50]}, {"b": "a + 1"})
    keeper.once(table)
    TAKEOVERS[takeover](table)
    table.compact()
    keeper.forget()

    assert_blocked(keeper, table, '"a"', "taken the name", "declare it again")
    assert table.values("b") == [11]


@pytest.mark.parametrize("takeover", TAKEOVERS)
def test_another_column_takes_the_name_before_our_first_fill(keeper, db, takeover):
    table = db.create({"a": [10], "z": [50]}, {"b": "a + 1"})
    table.append({"a": [20], "z": [60]})
    table.refresh("b")
    TAKEOVERS[takeover](table)
    table.compact()
    assert_blocked(keeper, table, "taken the name")


@pytest.mark.parametrize("cast", ["a", "z"])
def test_a_cast_does_not_let_another_column_pass_for_the_input(keeper, db, cast):
    table = db.create({"a": [10], "z": [50]}, {"b": "CAST(a AS BIGINT) + 1"})
    keeper.once(table)
    table.dataset().alter_columns({"path": cast, "data_type": pa.int32()})
    TAKEOVERS["an older column after a drop"](table)
    assert_blocked(keeper, table, "taken the name")


def test_a_copy_of_a_table_with_a_cast_input_is_served(keeper, db):
    source = db.create({"a": pa.array([10], pa.int32())}, {"b": "CAST(a AS BIGINT) + 1"})
    source.dataset().alter_columns({"path": "a", "data_type": pa.int64()})
    source.dataset().add_columns({"e": "id"})
    keeper.once(source)
    copy = Table(db.path / "copy.lance")
    lance.write_dataset(source.dataset().to_table(), copy.path)
    assert keeper.once(copy).column("b").state == "current"


def test_members_of_a_struct_change_places(keeper, db):
    table = db.create({"m": [{"a": 10, "z": 50}]}, {"b": "m.a + 1"})
    keeper.once(table)
    rename(table, "m.a", "old")
    rename(table, "m.z", "a")
    assert_blocked(keeper, table, '"m.a"', '"old"')


def test_both_remedies_work(keeper, db):
    table = db.create({"a": [10]}, {"b": "a + 1"})
    keeper.once(table)
    TAKEOVERS["a new column"](table)
    other = table.copy()

    table.dataset().drop_columns(["a"])
    rename(table, "old", "a")
    table.append({"a": [20]})
    keeper.call("declare", other, "b", "a + 1", "--replace")
    keeper.once(table, other)

    assert (table.values("b"), other.values("b")) == ([11, 21], [101])


def test_a_cast_input_is_still_the_same_column(keeper, db):
    table = db.create({"a": pa.array([10], pa.int32())}, {"b": "CAST(a AS BIGINT) + 1"})
    keeper.once(table)
    table.dataset().alter_columns({"path": "a", "data_type": pa.int64()})
    table.append({"a": [20]})
    keeper.once(table)
    assert table.values("b") == [11, 21]


@pytest.mark.parametrize("order", [["id", "a", "b"], ["b", "id", "a"], ["id", "b", "a"]], ids=str)
def test_a_copy_with_other_field_ids_is_served(keeper, db, order):
    source = db.create({"z": [0], "a": [10]}, {"b": "a + 1"})
    keeper.once(source)
    copy = Table(db.path / "copy.lance", next_id=1)
    lance.write_dataset(source.dataset().to_table(order), copy.path)

    for value in (20, 30):
        copy.append({"a": [value]})
        keeper.once(copy)

    assert copy.values("b") == [11, 21, 31]


def test_a_damaged_record_blocks_nothing(keeper, db):
    table = db.create({"a": [10]}, {"b": "a + 1"})
    tamper.set_metadata(table, "b", {"lancekeeper.inputs": "{"})
    keeper.once(table)
    assert table.values("b") == [11]
