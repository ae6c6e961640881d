"""Histories and tables at the edge of what a fill meets."""

import pyarrow as pa
import pytest

from harness.judges import run_under


@pytest.mark.lancedb40
def test_a_late_refresh_of_older_inputs_is_corrected(keeper, db):
    table = db.create({"x": [1], "y": [1]}, {"c": "nullif(x, 0)"})
    keeper.once(table)
    table.append({"x": [7], "y": [1]})
    table.index("id")
    late = table.open()
    table.open().merge_insert("id").when_matched_update_all().execute(
        pa.table({"id": [1], "x": [0]})
    )
    keeper.once(table)
    late.refresh_column("c")
    assert table.values("c") == [1, 7]

    keeper.once(table)
    assert table.values("c") == [1, None]


def test_a_working_folder_behind_a_link_signs_as_lancedb_does(keeper, db, tmp_path):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.home = tmp_path / "link"
    keeper.home.symlink_to(db.path)
    keeper.environment["PWD"] = str(keeper.home)
    keeper.once(".")
    with table.untouched():
        assert table.refresh("c") == 0


@pytest.mark.lancedb40
def test_a_non_nullable_column_may_have_nulls_in_deleted_rows(keeper, db):
    table = db.create({"x": [1, 2, 3], "y": [1, 2, 3]}, {"c": "x * 2"})
    keeper.configure("defaults: {on_input_change: recompute}")
    table.delete("id = 0")
    keeper.once(table)
    table.open().alter_columns({"path": "c", "nullable": False})
    table.upsert_in_place({"id": [1], "x": [50]})
    keeper.once(table)
    assert table.values("c") == [100, 6]
    run_under(
        "lancedb42", "import lance, sys; lance.dataset(sys.argv[1]).optimize.compact_files()", table
    )


def test_columns_that_stay_null_in_some_fragments_share_one_commit(keeper, db):
    names = ["p", "q", "r"]
    table = db.create({name: [1] for name in names}, {f"{name}2": f"{name} * 2" for name in names})
    for nulls in range(7):
        values = [None if nulls >> bit & 1 else 1 for bit in range(3)]
        table.append({n: pa.array([v], pa.int64()) for n, v in zip(names, values, strict=True)})
    before = table.version
    keeper.once(table)
    assert len(table.replaced_fragments_after(before)) == 1
    for name in names:
        assert table.values(f"{name}2") == [value and 2 for value in table.values(name)]


def test_a_dictionary_is_an_input(keeper, db):
    table = db.create({"cat": pa.array(["a", None]).dictionary_encode()}, {"c": "upper(cat)"})
    keeper.once(table)
    assert table.values("c") == ["A", None]


def test_an_older_table_without_computed_columns_is_no_fault(keeper, db):
    db.create_with_pylance({"x": [1]}, data_storage_version="2.0")
    assert keeper.once(db).table().state == "current"


def test_an_index_whose_remapping_was_deferred_stays_right(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    table.append({"x": [3, 4]})
    table.index("c")
    table.dataset().optimize.compact_files(defer_index_remap=True)
    keeper.once(table)
    assert table.dataset().count_rows("c = 6") == 1
    assert table.dataset().count_rows("c IS NULL") == 0


@pytest.mark.lancedb40
def test_signatures_that_a_stale_rename_erases_are_earned_again(keeper, db):
    table = db.create({"x": [1, 2], "y": [1, 2], "z": [1, 2]}, {"c": "x * 2"})
    table.index("id")
    stale = table.open()
    keeper.once(table)
    stale.alter_columns({"path": "y", "rename": "w"})
    assert table.metadata("c")["computed_refresh.source_signature"] == "{}"
    table.upsert_in_place({"id": [0], "x": [10]})

    assert keeper.once(table).column("c").rows_computed == 2

    assert table.values("c") == [20, 4]
    with table.untouched():
        assert table.refresh("c") == 0


def test_a_folder_without_versions_is_passed_over_until_it_has_one(keeper, db):
    (db.path / "t.lance").mkdir()
    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=watching tables=0")
        assert list((db.path / "t.lance").iterdir()) == []
        table = db.create({"x": [1]}, {"c": "x * 2"})
        daemon.wait_until(lambda: table.values("c") == [2])
    assert "level=WARN" not in daemon.log
    assert "level=ERROR" not in daemon.log
