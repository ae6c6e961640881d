"""Rows without a value get one, and nothing else is written."""

import pyarrow as pa
import pytest

from harness.judges import NATIVE_CONTRACT

pytestmark = pytest.mark.every_judge

FILL = {"keep": ["DataReplacement"], "recompute": ["DataReplacement", "UpdateConfig"]}


def test_declared_and_appended_rows_get_values(keeper, any_db):
    table = any_db.create({"x": [1, None, 3]}, {"c": "x * 2"})
    keeper.once(table)
    assert table.values("c") == [2, None, 6]

    table.append({"x": [4]})
    table.append({"x": [5, 6]})
    before = table.version
    column = keeper.once(table).column("c")

    assert table.values("c") == [2, None, 6, 8, 10, 12]
    assert (column.rows_computed, column.rows_written, column.fragments_written) == (3, 3, 2)
    assert table.replaced_fragments_after(before) == [[1, 2]]
    table.dataset().validate()


def test_second_pass_computes_and_commits_nothing(keeper, any_db):
    table = any_db.create({"x": [1, None, 3]}, {"c": "x * 2"})
    keeper.once(table)

    with table.untouched():
        report = keeper.once(table)

    assert (report.table().state, report.table().commits) == ("current", 0)
    assert report.column("c").rows_computed == 0


def test_expression_that_yields_only_null_commits_nothing(keeper, db):
    table = db.create({"x": [1, 2, 3]}, {"c": "nullif(x, x)"})

    with table.untouched():
        first, second = keeper.once(table).column("c"), keeper.once(table).column("c")

    assert (first.state, first.rows_computed, first.rows_written) == ("current", 3, 0)
    assert (second.state, second.rows_computed) == ("current", 0)


@pytest.mark.parametrize(("expression", "value"), [("42", 42), ("'same'", "same"), ("true", True)])
def test_constant(keeper, db, expression, value):
    table = db.create({"x": [1, 2]}, {"c": expression})
    table.append({"x": [3]})
    keeper.once(table)
    assert table.values("c") == [value] * 3
    with table.untouched():
        keeper.once(table)


@pytest.mark.parametrize("name", ["double value", "with-hyphen", "camelCase", "größe"])
def test_names_that_need_quoting(keeper, db, name):
    output = f"{name} out"
    table = db.create({name: [1, 2]}, {output: f"`{name}` * 2", "next": f"`{output}` + 1"})

    keeper.once(table, "--column", output)
    assert table.values(output) == [2, 4]
    keeper.once(table)
    assert table.values("next") == [3, 5]


def test_struct_paths(keeper, any_db):
    rows = [{"a": 1, "a b": 10, "inner": {"s": "p"}}, None, {"a": 3, "a b": None, "inner": None}]
    computed = {"plain": "m.a + 1", "quoted": "m.`a b` + m.a", "deep": "upper(m.inner.s)"}
    table = any_db.create({"m": rows}, computed)
    reference = table.copy()
    reference.refresh(*computed)

    keeper.once(table)

    assert table.read() == reference.read()
    assert table.values("deep") == ["P", None, None]


def test_columns_due_together_share_a_file_and_a_commit(keeper, db):
    table = db.create({"x": [1], "s": ["A"]}, {"a": "x + 1", "b": "a * 2", "c": "lower(s)"})
    table.append({"x": [2], "s": ["B"]})
    before = table.version

    report = keeper.once(table).table()

    assert table.operation_names_after(before) == FILL[NATIVE_CONTRACT]
    assert (report.commits, report.version) == (table.version - before, table.version)
    assert [len(files) for files in table.data_files().values()] == [2, 2]
    assert [table.values(name) for name in "abc"] == [[2, 3], [4, 6], ["a", "b"]]


def test_one_commit_for_each_set_of_changed_columns(keeper, db):
    table = db.create({"x": [1]}, {"old": "x + 1"})
    keeper.once(table)
    table.append({"x": [2]})
    table.append({"x": [3]})
    table.declare({"new": "x * 10"})
    before = table.version

    keeper.once(table)

    assert sorted(table.replaced_fragments_after(before)) == [[0], [1, 2]]
    assert (table.values("old"), table.values("new")) == ([2, 3, 4], [10, 20, 30])


def test_compacted_fragment_keeps_filled_rows_and_fills_the_rest(keeper, any_db):
    keeper.configure("defaults: {on_input_change: keep}")
    table = any_db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)
    # A value that no longer follows from its input shows that it was kept, not computed again.
    table.update("id = 0", {"x": 100})
    table.append({"x": [3, 4]})
    table.compact()
    assert len(table.fragment_ids()) == 1

    column = keeper.once(table).column("c")

    assert table.values("c") == [2, 4, 6, 8]
    assert (column.rows_computed, column.rows_written) == (2, 2)


def test_compacted_fragment_is_filled_under_the_native_contract(keeper, any_db):
    table = any_db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)
    table.append({"x": [3, 4]})
    table.compact()

    assert keeper.once(table).column("c").rows_written == 2
    assert table.values("c") == [2, 4, 6, 8]


def test_row_updated_before_its_first_fill(keeper, any_db):
    table = any_db.create({"x": [1, 2, 3]}, {"c": "x * 2"})
    table.update("id = 1", {"x": 20})
    keeper.once(table)
    assert table.values("c") == [2, 40, 6]


def test_table_without_rows(keeper, db):
    table = db.create({"x": pa.array([], pa.int64())}, {"c": "x * 2"})
    with table.untouched():
        assert keeper.once(table).table().state == "current"


def test_table_without_computed_columns(keeper, db):
    table = db.create({"x": [1]}, {})
    with table.untouched():
        assert keeper.once(table).table().state == "current"


def test_column_declared_again_under_the_same_name(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "nullif(x, x)"})
    keeper.once(table)
    table.open().drop_columns(["c"])
    table.declare({"c": "x * 3"})

    keeper.once(table)

    assert table.values("c") == [3, 6]


def test_long_backlog_is_published_in_bounded_groups(keeper, db):
    fragments = 600
    table = db.create_with_pylance({"x": range(fragments * 2)}, max_rows_per_file=2)
    table.declare({"c": "x * 2"})
    before = table.version

    keeper.once(table)

    groups = table.replaced_fragments_after(before)
    assert 1 < len(groups) <= 10
    assert max(map(len, groups)) <= 512
    assert sorted(fragment for group in groups for fragment in group) == list(range(fragments))
    assert table.values("c") == [x * 2 for x in range(fragments * 2)]
    assert table.refresh("c") == 0
