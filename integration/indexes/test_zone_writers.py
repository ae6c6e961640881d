"""Indexes stay right while writers move rows, with stable row ids and deferred remapping too."""

import random

import pyarrow as pa
import pytest
from lancedb.index import FTS, Bitmap, BTree, IvfFlat

from harness.binary import LEFT_OVER
from harness.tables import Database, Layout, Table
from harness.zonemaps import (
    add_zone_map,
    check_filters,
    optimized_copies,
    segments,
    strings,
    wrong_filters,
)


def defer_remapping(table: Table):
    table.dataset().optimize.compact_files(defer_index_remap=True)


WRITES = [
    lambda table: table.update("id = 5", {"s": "updated"}),
    lambda table: table.update("id IN (6, 8)", {"n": -1}),
    lambda table: table.upsert({"id": [4, 13, 90], "s": [None, "up", "new"], "n": [0, 0, 0]}),
    lambda table: table.delete("id IN (0, 18)"),
    Table.compact,
    lambda table: table.dataset().update({"n": "-2"}, "id IN (3, 7)"),
    lambda table: table.dataset().optimize.compact_files(),
    lambda table: table.append(strings(20, 30)),
    Table.compact,
]


@pytest.mark.parametrize("stable_row_ids", [False, True])
@pytest.mark.every_judge
def test_no_write_loses_a_row_from_a_zone_map_of_ours(keeper, tmp_path, stable_row_ids):
    keeper.configure("defaults: {zone_maps: [id, s]}")
    db = Database(tmp_path / "db", Layout("2.1", stable_row_ids, v2_manifest_names=True))
    table = db.create(strings(0, 10), {})
    table.append(strings(10, 20))
    keeper.once(table)
    left_alone = table.copy()

    for write in WRITES:
        for each in (table, left_alone):
            write(each)
            check_filters(each, "s", covered=False)
        keeper.once(table)
        check_filters(table, "s")

    check_filters(table, "id")
    assert table.values("id") == [*range(1, 18), *range(19, 30), 90]
    keeper.call("verify", table)


@pytest.mark.every_judge
def test_upsert_in_place_is_repaired_after_optimize(keeper, any_db):
    table = any_db.create(strings(0, 10), {})
    add_zone_map(table, "s")
    table.append(strings(10, 20))
    keeper.once(table)
    table.upsert_in_place({"id": [13, 14], "s": ["was null", None]})

    for each in (*optimized_copies(table), table):
        keeper.once(each)
        check_filters(each, "s")


def test_no_zone_map_is_created_where_remapping_is_deferred(keeper, db):
    table = db.create(strings(0, 10), {})
    table.append(strings(10, 20))
    table.index("n")
    defer_remapping(table)
    keeper.configure("defaults: {zone_maps: [s]}")

    with table.untouched():
        index = keeper.once(table, expect=LEFT_OVER).table().indexes["s_idx"]

    assert index.state == "blocked"
    assert "fragment-reuse index" in index.reason


@pytest.mark.lancedb38
def test_deferred_remapping_loses_rows_in_lancedb_38_until_our_pass(keeper, db):
    table = db.create(strings(0, 10), {})
    table.append(strings(10, 20))
    add_zone_map(table, "s")
    defer_remapping(table)
    assert list(wrong_filters(table, ["s = 'k0015'"])) != []

    keeper.once(table)

    check_filters(table, "s")


def unfilled_and_compacted(db):
    table = db.create(strings(0, 10), {"c": "upper(s)"})
    table.append(strings(10, 20))
    add_zone_map(table, "c")
    table.delete("id = 1")
    defer_remapping(table)
    return table


@pytest.mark.parametrize("zone_maps", ["on", "off"])
def test_fill_after_deferred_remapping(keeper, db, zone_maps):
    keeper.configure(f"defaults: {{zone_maps: {zone_maps}}}")
    table = unfilled_and_compacted(db)

    keeper.once(table)

    check_filters(table, "c", covered=zone_maps == "on")
    for optimized in optimized_copies(table):
        check_filters(optimized, "c")
    keeper.forget()
    assert keeper.once(table).table().commits == 0


@pytest.mark.lancedb40
def test_stale_nulls_under_a_replaced_fragments_id_are_repaired(keeper, db):
    table = unfilled_and_compacted(db)
    table.append(strings(20, 30))
    table.refresh("c")
    table.dataset().optimize.optimize_indices()
    table.append(strings(30, 40))
    table.append(strings(40, 50))
    table.dataset().optimize.optimize_indices()
    table.dataset().optimize.compact_files(defer_index_remap=True, target_rows_per_fragment=15)
    table.refresh("c")
    table.dataset().optimize.optimize_indices()
    assert list(wrong_filters(table, ["c IS NULL"])) != []

    keeper.once(table)

    check_filters(table, "c")
    assert len(segments(table, "c")) == 1


def text_search(table: Table, word):
    found = table.open().search(word, query_type="fts").limit(1000).to_arrow()
    return sorted(found["id"].to_pylist())


def nearest(table: Table, vector):
    query = table.open().search(vector, vector_column_name="c").limit(1)
    assert "ANN" in query.explain_plan()
    return query.to_arrow()["id"].to_pylist()


def recomputed_under(keeper, db, config, before, after):
    """Replaces row 25, in the second of two fragments of the indexed column `c`."""
    keeper.configure("defaults: {on_input_change: recompute, zone_maps: [n]}")
    table = db.create({"x": before[:20], "n": range(20)}, {"c": "x"})
    table.append({"x": before[20:], "n": range(20, 40)})
    keeper.once(table)
    table.open().create_index("c", config=config)
    table.upsert_in_place({"id": [25], "x": pa.array([after], before.type)})

    index = keeper.once(table).table().indexes["c_idx"]

    assert (index.kept, index.state) == (False, "pending")
    assert (index.rows_indexed, index.rows_unindexed) == (20, 20)
    return table, *optimized_copies(table)


WORDS = pa.array([None if n % 9 == 0 else f"word{n}" for n in range(40)])


@pytest.mark.parametrize("config", [BTree(), Bitmap()], ids=["btree", "bitmap"])
def test_scalar_index_on_a_recomputed_column(keeper, db, config):
    for table in recomputed_under(keeper, db, config, WORDS, "fresh"):
        check_filters(table, "c")
        assert list(wrong_filters(table, ["c = 'word25'", "c = 'fresh'"], "@c_idx")) == []


def test_full_text_index_on_a_recomputed_column(keeper, db):
    for table in recomputed_under(keeper, db, FTS(), WORDS, "fresh"):
        found = [text_search(table, word) for word in ("word5", "word25", "word26", "fresh")]
        assert found == [[5], [], [26], [25]]


def test_vector_index_on_a_recomputed_column(keeper, db):
    rng = random.Random(1)
    points = [[float(n), rng.random() / 4] for n in range(40)]
    vectors = pa.array(points, pa.list_(pa.float32(), 2))
    for table in recomputed_under(keeper, db, IvfFlat(num_partitions=1), vectors, [500.0, 0.0]):
        found = [nearest(table, [x, 0.0]) for x in (5.0, 25.2, 500.0)]
        assert found == [[5], [26], [25]]
