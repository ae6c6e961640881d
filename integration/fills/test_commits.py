"""Our commits change what LanceDB's own would, and carry the rest over."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import tamper
from harness.tables import LAYOUTS, Database


def test_layout_of_the_table_is_kept(keeper, any_db):
    table = any_db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)

    layout, dataset = any_db.layout, table.dataset()
    assert dataset.data_storage_version == layout.file_format
    assert dataset.has_stable_row_ids == layout.stable_row_ids
    _, ours = table.data_files()[0]
    assert f"{ours.file_major_version}.{ours.file_minor_version}" == layout.file_format
    assert ours.file_size_bytes == (table.path / "data" / ours.path).stat().st_size
    numbers = {int(file.stem) for file in (table.path / "_versions").glob("*.manifest")}
    versions = range(1, table.version + 1)
    assert numbers == {2**64 - 1 - v if layout.v2_manifest_names else v for v in versions}


@pytest.mark.parametrize("layout", [each for each in LAYOUTS if each.stable_row_ids], ids=str)
def test_row_ids_and_versions_match_lancedb(keeper, tmp_path, layout):
    table = Database(tmp_path / "db", layout).create({"x": [1, 2]}, {"c": "x * 2"})
    reference = table.copy()

    for each, fill in [
        (table, lambda: keeper.once(table)),
        (reference, lambda: reference.refresh("c")),
    ]:
        fill()
        each.append({"x": [3, 4, 5]})
        each.delete("id = 3")
        fill()

    for column in ["_rowid", "_row_created_at_version", "_row_last_updated_at_version"]:
        assert table.system_values(column) == reference.system_values(column), column
    assert len(set(table.system_values("_row_last_updated_at_version"))) == 2


def test_field_inside_a_shared_file_is_retired_as_lancedb_does(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    table.append({"x": [3]})
    table.compact()
    reference = table.copy()
    reference.refresh("c")

    keeper.once(table)

    def shape(each):
        (files,) = each.data_files().values()
        return [(file.fields, file.column_indices) for file in files]

    assert shape(table) == shape(reference)


def test_config_metadata_and_tags_are_carried_over(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    table.dataset().update_config({"team": "search"})
    table.dataset().update_metadata({"owner": "ana"})
    table.dataset().update_schema_metadata({"purpose": "test"})
    tamper.set_metadata(table, "c", {"unit": "metres"})
    table.open().tags.create("before", table.version)

    keeper.once(table)

    dataset = table.dataset()
    assert table.values("c") == [2]
    assert dataset.config()["team"] == "search"
    assert dataset.metadata == {"owner": "ana"}
    assert dataset.schema_metadata == {"purpose": "test"}
    assert table.metadata("c")["unit"] == "metres"
    tagged = table.open()
    tagged.checkout("before")
    assert tagged.to_arrow()["c"].to_pylist() == [None]


def test_unknown_manifest_field_is_carried_over(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    tamper.set_manifest_integer(table, 900, 123_456_789)

    keeper.once(table)

    assert table.values("c") == [2]
    assert tamper.integer_field(900, 123_456_789) in tamper.newest_manifest(table).read_bytes()


def test_fragment_ids_are_not_reused_after_our_commit(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    table.append({"x": [2]})
    table.delete("id = 1")
    keeper.once(table)
    table.append({"x": [3]})
    assert table.fragment_ids() == [0, 2]


def test_racing_fillers_agree_and_losers_remove_their_files(keeper, db):
    table = db.create({"x": range(50_000)}, {"c": "x * 2"})

    with ThreadPoolExecutor() as pool:
        list(pool.map(keeper.once, [table] * 4))

    assert table.values("c") == [x * 2 for x in range(50_000)]
    named = {
        file.path
        for version in range(1, table.version + 1)
        for fragment in table.dataset(version).get_fragments()
        for file in fragment.data_files()
    }
    assert {file.name for file in (table.path / "data").iterdir()} == named
