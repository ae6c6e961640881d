"""Under `recompute`, values follow their inputs, and LanceDB 0.40 accepts our signatures."""

import pytest

from harness.judges import run_under
from harness.tables import Database, Table

CHAIN = {"a": "x * 2", "b": "coalesce(a, -1) + 1"}
ROWS = {"x": [1, 2, 3], "other": [0, 0, 0]}

CHANGES = {
    "update": lambda table: table.update("id = 1", {"x": 20}),
    "update to null": lambda table: table.update("id = 1", {"x": None}),
    "update of every row": lambda table: table.update("id >= 0", {"x": 7}),
    "upsert": lambda table: table.upsert({"id": [1, 9], "x": [20, 90], "other": [1, 1]}),
    "partial upsert": lambda table: table.upsert({"id": [1], "x": [20]}),
    "in-place upsert": lambda table: table.upsert_in_place({"id": [1], "x": [20]}),
    "update, then compaction": lambda table: (table.update("id = 1", {"x": 20}), table.compact()),
}


def assert_chain_is_right(table: Table):
    a = [None if x is None else x * 2 for x in table.values("x")]
    assert table.values("a") == a
    assert table.values("b") == [0 if value is None else value + 1 for value in a]


def assert_refresh_finds_nothing(table: Table, *columns):
    with table.untouched():
        assert table.refresh(*columns) == 0


@pytest.mark.parametrize("change", CHANGES)
def test_change_reaches_the_column_and_its_dependant(keeper, any_db, change):
    table = any_db.create(ROWS, CHAIN)
    assert keeper.once(table).column("a").contract == "recompute"
    assert_refresh_finds_nothing(table, *CHAIN)
    CHANGES[change](table)

    keeper.once(table)

    assert_chain_is_right(table)
    assert_refresh_finds_nothing(table, *CHAIN)
    with table.untouched():
        keeper.once(table)


@pytest.mark.lancedb38
@pytest.mark.parametrize("change", CHANGES)
def test_change_made_by_0_38_under_forced_recompute(keeper, db, change):
    keeper.configure("defaults: {on_input_change: recompute}")
    table = db.create(ROWS, CHAIN)
    keeper.once(table)
    CHANGES[change](table)

    keeper.once(table)

    assert_chain_is_right(table)


@pytest.mark.lancedb38
def test_forcing_recompute_checks_every_row_before_signing(keeper, db):
    table = db.create(ROWS, {"c": "x * 2"})
    table.append({"x": [4], "other": [0]})
    table.refresh("c")
    table.upsert_in_place({"id": [1], "x": [20]})
    assert table.values("c") == [2, 4, 6, 8]
    keeper.configure("defaults: {on_input_change: recompute}")

    column = keeper.once(table).column("c")

    assert table.values("c") == [2, 40, 6, 8]
    assert (column.rows_computed, column.rows_written, column.fragments_written) == (4, 1, 1)
    assert table.metadata("c")["computed_refresh.source_signature"].startswith("sidecar:")
    refresh = """
import sys, lancedb
print(lancedb.connect(sys.argv[1]).open_table("t").refresh_column("c").rows_filled)
"""
    with table.untouched():
        assert run_under("lancedb40", refresh, db) == "0\n"


class TestSignatures:
    def test_equal_values_are_signed_but_not_written(self, keeper, db):
        table = db.create(ROWS, CHAIN)
        keeper.once(table)
        table.update("id = 1", {"other": 5})
        before = table.version

        assert keeper.once(table).column("a").rows_written == 0

        assert table.operation_names_after(before) == ["UpdateConfig"]
        assert_refresh_finds_nothing(table, *CHAIN)

    def test_lancedb_signatures_are_trusted(self, keeper, db):
        table = db.create(ROWS, CHAIN)
        table.refresh(*CHAIN)
        with table.untouched():
            assert keeper.once(table).column("a").rows_computed == 0

    def test_lancedb_still_notices_a_change_after_ours(self, keeper, db):
        table = db.create(ROWS, CHAIN)
        table.append({"x": [4], "other": [0]})
        keeper.once(table)
        table.upsert_in_place({"id": [3], "x": [40]})

        assert table.refresh("a") == 1
        keeper.once(table)

        assert_chain_is_right(table)
        assert_refresh_finds_nothing(table, *CHAIN)

    def test_every_value_becoming_null(self, keeper, db):
        table = db.create(ROWS, CHAIN)
        keeper.once(table)
        table.update("id >= 0", {"x": None})
        keeper.once(table)
        assert table.values("a") == [None] * 3
        assert table.values("b") == [0] * 3

    def test_fragment_of_null_results_beside_values(self, keeper, db):
        table = db.create({"x": [1]}, {"c": "nullif(x, 0)"})
        table.append({"x": [0]})
        keeper.once(table)
        assert table.values("c") == [1, None]
        assert_refresh_finds_nothing(table, "c")

    def test_nested_and_quoted_inputs(self, keeper, any_db):
        columns = {"m": [{"a": 1, "a b": 2}], "l": [[1, 2]], "My Col": [3], "größe": [4]}
        computed = {
            "path": "m.a + m.`a b`",
            "whole": "m",
            "list": "l",
            "quoted": "`My Col` + `größe`",
            "constant": "1",
        }
        table = any_db.create(columns, computed)
        keeper.once(table)
        assert_refresh_finds_nothing(table, *computed)

    @pytest.mark.parametrize(
        "folder", ["with space", "données-表", "a+b=c,d@e&f", "100%", "it's (old)", "a^b|c~d"]
    )
    def test_folder_names_in_the_signed_url(self, keeper, tmp_path, folder):
        table = Database(tmp_path / folder).create(ROWS, CHAIN)
        keeper.once(table)
        assert_chain_is_right(table)
        assert_refresh_finds_nothing(table, *CHAIN)

    @pytest.mark.parametrize("spelling", ["../db/t.lance", "../db/./t.lance/", "../db/"])
    def test_relative_paths_sign_alike(self, keeper, db, spelling):
        table = db.create(ROWS, CHAIN)
        keeper.once(spelling)
        assert_refresh_finds_nothing(table, *CHAIN)

    def test_copied_table_is_signed_again_without_new_data(self, keeper, db):
        original = db.create(ROWS, CHAIN)
        keeper.once(original)
        table = original.copy()
        before = table.version

        keeper.once(table)

        assert table.operation_names_after(before) == ["UpdateConfig"]
        assert_refresh_finds_nothing(table, *CHAIN)

    def test_lost_signature_file_means_checking_again(self, keeper, db):
        table = db.create(ROWS, CHAIN)
        keeper.once(table)
        table.update("id = 1", {"x": 20})
        for file in (table.path / "_computed").iterdir():
            file.unlink()

        keeper.once(table)

        assert_chain_is_right(table)
        assert_refresh_finds_nothing(table, *CHAIN)
