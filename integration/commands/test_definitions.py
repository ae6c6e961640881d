"""SQL columns in the config, `declare --replace` and `drop`."""

import json
from contextlib import nullcontext, suppress

import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER, USAGE
from harness.judges import run_under
from harness.zonemaps import add_zone_map


def define(keeper, target, **columns):
    """A column is its SQL, or its whole settings."""
    settings = {name: {"sql": c} if isinstance(c, str) else c for name, c in columns.items()}
    entry = {"path": str(target.path), "columns": settings}
    return keeper.configure(json.dumps({"defaults": {"commit_gap": "0"}, "tables": [entry]}))


def test_the_config_declares_in_any_order_and_again_after_an_overwrite(keeper, db):
    table = db.create({"x": [1, 2]}, {})
    define(keeper, table, a="b + 1", b="c * 2", c="x + 10")
    keeper.once()
    assert table.values("a") == [23, 25]
    with table.untouched():
        assert keeper.once().table().commits == 0
        assert table.refresh("c", "b", "a") == 0

    table.open().add([{"id": 0, "x": 5}], mode="overwrite")
    keeper.once()
    assert table.values("a") == [31]


def test_sql_and_functions_read_each_other(keeper, functions, db):
    table = db.create({"name": ["ab"]}, {})
    define(keeper, table, a_size="length(loud)", loud=functions.column(), text="concat(name, 'c')")
    keeper.once("--column", "a_size")
    assert (table.values("loud"), table.values("a_size")) == (["ABC"], [3])


@pytest.mark.parametrize("contract", ["keep", "recompute"])
@pytest.mark.parametrize(
    ("sql", "values"),
    [("x * 3", [4, 7]), ("CAST(x AS DOUBLE) / 2", [1.5, 2.0])],
    ids=["same type", "new type"],
)
def test_a_changed_expression_is_one_commit(keeper, any_db, contract, sql, values):
    table = any_db.create({"x": [1, 0], "y": [0, 0]}, {"a": "x * 2", "b": "a + 1"})
    keeper.configure(f"defaults: {{on_input_change: {contract}}}")
    table.update("id = 1", {"x": 2})
    keeper.once(table)
    table.compact()
    before = table.version

    keeper.call("declare", table, "a", sql, "--replace")

    assert table.version == before + 1
    assert table.read().column_names == ["id", "x", "y", "a", "b"]
    assert (table.values("a"), table.values("b")) == ([None, None], [None, None])
    table.dataset().validate()
    assert table.copy().refresh("a", "b") == 4, "LanceDB 0.40 takes the declarations"
    keeper.once(table)
    table.append({"x": [1], "y": [0]})
    table.compact()
    keeper.once(table)
    assert table.values("b") == [*values, values[0]]


@pytest.mark.parametrize("sql", ["make_array(x, x)", "named_struct('n', x)", "CAST(x AS STRING)"])
def test_the_type_can_change_to_and_from_any_other(keeper, db, sql):
    table = db.create({"x": [1]}, {"a": "x * 2", "same": sql})
    for expression in (sql, "x * 2"):
        keeper.once(table)
        keeper.call("declare", table, "a", expression, "--replace")
        keeper.once(table)
        table.dataset().validate()
        assert table.values("a") == (table.values("same") if expression == sql else [2])


def test_indexes_stay_with_the_type(keeper, db):
    table = db.create({"x": [1, 2]}, {"a": "x * 2"})
    keeper.once(table)
    table.dataset().create_scalar_index("a", "BTREE", name="tree")
    add_zone_map(table, "a")

    keeper.call("declare", table, "a", "x * 4", "--replace")
    assert [table.dataset().count_rows(where) for where in ("a = 4", "a IS NULL")] == [0, 2]
    keeper.once(table)
    table.compact()
    assert table.dataset().to_table(["id"], "a = 4")["id"].to_pylist() == [0]
    assert len(table.dataset().describe_indices()) == 2

    done = keeper.call("declare", table, "a", "CAST(x AS DOUBLE) / 2", "--replace")
    assert done.stdout.count("dropped the index") == 2
    assert table.dataset().describe_indices() == []


@pytest.mark.parametrize("column", ["a", "b"])
@pytest.mark.parametrize("filled_first", [False, True])
def test_an_index_of_the_old_values_does_not_outlive_the_fill(keeper, db, column, filled_first):
    table = db.create({"x": [1]}, {"a": "x * 2", "b": "a + 0"})
    keeper.once(table)
    stale = table.dataset()
    keeper.call("declare", table, "a", "nullif(x, 1)", "--replace")
    if filled_first:
        keeper.once(table)
    with suppress(OSError, RuntimeError) if filled_first else nullcontext():  # a conflict
        stale.create_scalar_index(column, "BTREE")
    keeper.once(table)
    assert [table.dataset().count_rows(f"{column} {test}") for test in ("= 2", "IS NULL")] == [0, 1]


def test_a_function_pays_only_for_the_rows_that_a_new_expression_changes(keeper, functions, db):
    table = db.create({"name": ["a", "B"]}, {})
    kept = functions.column("size", type="int64", on_input_change="keep")
    define(keeper, table, text="name", loud=functions.column(), size=kept)
    keeper.once()
    functions.calls()

    define(keeper, table, text="replace(name, 'a', 'aa')", loud=functions.column(), size=kept)
    keeper.once()

    assert (table.values("loud"), table.values("size")) == (["AA", "B"], [2, 1])
    assert functions.calls() == ["B", "aa", "aa"]


def test_a_function_follows_an_input_whose_type_changes(keeper, functions, db):
    table = db.create({"x": [10]}, {})
    size = functions.column("size", type="int64")
    define(keeper, table, text="CAST(x AS STRING)", size=size)
    keeper.once()
    keeper.call("declare", table, "text", "make_array(x)", "--replace")
    assert keeper.call("wait", table, "--timeout", "0", expect=4).stderr.count("of size") == 1
    define(keeper, table, text="make_array(x)", size=size)
    keeper.once()
    assert table.values("size") == [1]


@pytest.mark.parametrize(
    ("sql", "word"),
    [("make_array(x)", '"b"'), ("b + 1", "cycle"), ("a + 1", "cycle"), ("gone", "gone")],
)
def test_a_change_that_would_break_something_is_refused(keeper, db, sql, word):
    table = db.create({"x": [1]}, {"a": "x * 2", "b": "a + 1"})
    keeper.once(table)
    define(keeper, table, a=sql)
    with table.untouched():
        assert word in keeper.call("declare", table, "a", sql, "--replace", expect=USAGE).stderr
        report = keeper.once(expect=LEFT_OVER)
    assert report.column("a").state == "blocked"
    assert word in report.column("a").reason


def test_an_empty_expression_is_refused(keeper, db):
    table = db.create({"x": [1]}, {"a": "x * 2"})
    keeper.once(table)
    with table.untouched():
        keeper.call("declare", table, "a", "", "--replace", expect=USAGE)


def test_a_column_and_its_dependant_change_together(keeper, db):
    table = db.create({"x": [1]}, {"a": "x * 2", "b": "a + 1"})
    before = table.version
    define(keeper, table, a="make_array(x, x)", b="array_length(a)")
    keeper.once()
    assert table.values("b") == [2]
    assert table.operation_names_after(before).count("Merge") == 1


def test_the_same_declaration_again_is_no_commit_and_another_needs_the_flag(keeper, db):
    table = db.create({"x": [1]}, {"a": "x * 2"})
    with table.untouched():
        keeper.call("declare", table, "a", "x * 2")
        keeper.call("declare", table, "a", "x * 2", "--replace")
        assert "--replace" in keeper.call("declare", table, "a", "x * 3", expect=USAGE).stderr


def test_a_plain_column_is_never_taken_over_and_leaving_the_config_drops_nothing(keeper, db):
    table = db.create({"x": [1], "mine": [7]}, {})
    define(keeper, table, mine="x * 2", ours="x * 3")
    assert "plain column" in keeper.once(expect=LEFT_OVER).column("mine").reason
    keeper.call("declare", table, "mine", "x", "--replace", expect=USAGE)

    define(keeper, table)
    table.append({"x": [2], "mine": [8]})
    keeper.once()
    assert (table.values("mine"), table.values("ours")) == ([7, 8], [3, 6])


def test_an_outdated_daemon_yields(keeper, db):
    table = db.create({"x": [1]}, {})
    define(keeper, table, a="x * 2")
    with keeper.run() as daemon:
        daemon.wait_for_log("msg=filled")
        keeper.call("declare", table, "a", "x * 3", "--replace")
        daemon.wait_for_log("another process has since declared it otherwise")
        assert table.metadata("a")["computed_column.expression"] == "x * 3"


def test_a_dry_run_shows_the_changes_and_their_cost(keeper, db):
    table = db.create({"x": [1, 2, 3]}, {"a": "x * 2", "b": "a + 1"})
    keeper.once(table)
    config = define(keeper, table, a="x * 3", c="x + 1")
    with table.untouched():
        report = keeper.once("--dry-run")
        text = keeper.call("once", "--dry-run").stdout
        status = json.loads(keeper.call("status", "--json", "--config", config).stdout)
    found = {n: (c.change, c.definition, c.rows_pending) for n, c in report.table().columns.items()}
    assert found == {
        "a": ("replace", "x * 3", 3),
        "b": ("", "a + 1", 3),
        "c": ("declare", "x + 1", 3),
    }
    assert "a: to replace: x * 3; 3 rows pending" in text
    assert {column["state"] for column in status["tables"][0]["columns"]} == {"pending"}


@pytest.mark.parametrize(
    ("column", "word"),
    [("x +", "config.yaml:1"), ("typo * 2", "typo"), ({"sql": "x", "function": {}}, "both")],
)
def test_check_config_checks_the_sql(keeper, db, column, word):
    config = define(keeper, db.create({"x": [1]}, {}), a=column)
    assert word in keeper.call("check-config", config, expect=USAGE).stderr


def test_a_folder_defines_columns_for_the_tables_that_have_the_inputs(keeper, db):
    has, lacks = db.create({"x": [1]}, {}, "has"), db.create({"y": [1]}, {}, "lacks")
    config = define(keeper, db, a="x * 2", b="typo * 2")
    with lacks.untouched():
        said = [keeper.call("once").stderr, keeper.call("check-config", config).stdout]
    assert has.values("a") == [2]
    assert [text.count("matches no table") for text in said] == [1, 1]


def test_drop_removes_a_column_with_its_fingerprints_and_indexes(keeper, functions, any_db):
    table = any_db.create({"text": ["a"]}, {})
    config = define(keeper, table, loud=functions.column(), size="length(loud)")
    keeper.once()
    table.index("loud")
    stale = table.open()
    with table.untouched():
        for name, word in {
            "loud": "size",
            "text": "plain",
            "loud_fingerprint": "fingerprints",
        }.items():
            assert word in keeper.call("drop", table, name, expect=USAGE).stderr

    done = keeper.call("drop", table, "loud", "--cascade", "--config", config)

    assert done.stderr.count("brings it back") == 2
    assert table.read().column_names == ["id", "text"]
    assert table.dataset().describe_indices() == []
    stale.add(pa.table({"id": [1], "text": ["b"]}))
    table.dataset().validate()
    keeper.once()
    assert table.values("loud") == ["A", "B"]


def test_older_lancedbs_go_on_writing_after_a_change_and_a_drop(keeper, db):
    table = db.create({"x": [1]}, {"a": "x * 2", "b": "x + 1"})
    keeper.once(table)
    keeper.call("declare", table, "a", "CAST(x AS DOUBLE) / 2", "--replace")
    keeper.call("drop", table, "b")
    script = """
import lancedb, sys
table = lancedb.connect(sys.argv[1]).open_table("t")
table.add([{"id": table.count_rows(), "x": 3}])
table.refresh_column("a")
"""
    for judge in ("lancedb38", "lancedb40"):
        run_under(judge, script, db)
    assert table.values("a") == [0.5, 1.5, 1.5]
