"""Where upkeep may compact, a fill moves a few changed rows instead of writing their column."""

import lance
import numpy as np
import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER
from harness.tables import LAYOUTS, Database
from harness.upkeep import strays

ROWS = 2500
SOURCE = """
import numpy as np
def embed(texts):
    record(texts.to_pylist() if len(texts) < 64 else [])
    if "bad" in texts.to_pylist():
        raise ValueError("a bad row")
    return np.array([np.full(32, float(t.strip("t"))) for t in texts.to_pylist()], np.float32)
"""


def filled(db, functions, upkeep, **more):
    """Only a fill may commit: the indexes are not upkeep's to extend."""
    functions.define(SOURCE)
    texts = [f"t{i}" for i in range(ROWS)]
    table = db.create({"text": texts, "other": range(ROWS), **more}, {"size": "length(text)"})
    vector = functions.column("embed", type="vector(32)", batch_size=1000)
    upkeep.configure(table, {"indexes": "off"}, columns={"vector": vector})
    upkeep.keeper.once()
    table.dataset().create_index("vector", "IVF_FLAT", num_partitions=2)
    table.index("id")
    functions.calls()
    return table


def edit(table, texts):
    rows = pa.table({"id": list(texts), "text": list(texts.values())})
    table.open().merge_insert("id").when_matched_update_all().execute(rows)


def check(table):
    table.dataset().validate()
    rows = table.dataset().to_table(columns=["id", "text", "other", "size", "vector"])
    assert sorted(rows["id"].to_pylist()) == list(range(ROWS))
    for row in rows.to_pylist():
        vector = None if row["text"] == "bad" else [float(row["text"].strip("t"))] * 32
        assert (row["other"], row["size"], row["vector"]) == (row["id"], len(row["text"]), vector)
    assert not [name for name in strays(table) if name.endswith("-lk.lance")]


def size_of(table):
    return sum(file.stat().st_size for file in table.path.rglob("*") if file.is_file())


def test_one_edited_row_costs_one_row(db, functions, upkeep):
    table = filled(db, functions, upkeep)
    edit(table, {7: "t90000"})
    stale, before, edited = table.open(), size_of(table), table.version
    done = upkeep.keeper.once().table()
    assert (done.state, done.columns["vector"].rows_written) == ("current", 1)
    assert done.indexes["vector_idx"].rows_unindexed == 1
    assert size_of(table) - before < 20_000
    assert table.operation_names_after(edited)[0] == "Update"
    assert functions.calls() == ["t90000"]
    check(table)
    assert table.open().search(np.full(32, 90000)).limit(1).to_list()[0]["id"] == 7
    assert table.open().search(np.full(32, 7)).limit(1).to_list()[0]["id"] != 7
    with table.untouched():
        upkeep.keeper.once()

    # A writer that has missed the move must still find the row.
    stale.update("id = 7", {"text": "t1"})
    upkeep.keeper.once()
    check(table)
    assert table.values("text")[7] == "t1"

    table.open().restore(edited)
    upkeep.keeper.once()
    check(table)


def test_many_edited_rows_write_the_column(db, functions, upkeep):
    table = filled(db, functions, upkeep)
    # The first batch has few of them, so the scan changes its mind.
    edit(table, {i: f"t{i + 10000}" for i in [3, *range(2000, 2500)]})
    upkeep.keeper.once()
    assert table.fragment_ids() == [0]
    check(table)


def test_a_moved_row_keeps_its_failure(db, functions, upkeep):
    table = filled(db, functions, upkeep)
    edit(table, {1: "bad", 2: "t22222"})
    (failure,) = upkeep.keeper.once(expect=LEFT_OVER).column("vector").failures
    assert (failure.fragment, "a bad row" in failure.error) == (1, True)
    check(table)


@pytest.mark.parametrize(("size", "fragments"), [(10, [0, 1]), (1 << 20, [0])])
def test_blobs_move_only_if_they_are_small(db, functions, upkeep, size, fragments):
    blobs = [b"x" * size if i == 5 else None if i == 6 else b"%d" % i for i in range(ROWS)]
    table = filled(db, functions, upkeep, blob=lance.blob_array(blobs))
    edit(table, {5: "t55555", 6: "t66666"})
    upkeep.keeper.once()
    assert table.fragment_ids() == fragments
    check(table)
    rows = table.dataset().scanner(columns=["id", "blob"], blob_handling="all_binary").to_table()
    assert rows.sort_by("id")["blob"].to_pylist() == blobs


def test_rows_that_do_not_fit_one_file_stay(db, upkeep):
    def labels(prefix):
        values = [f"{prefix}{i % 100}" for i in range(1600)]
        return {"text": ["t"] * 1600, "label": pa.array(values, pa.dictionary(pa.int8(), "string"))}

    table = db.create(labels("a"), {})
    table.append(labels("b"))
    table.declare({"size": "length(text)"})
    upkeep.configure(table, {"indexes": "off"})
    upkeep.keeper.once()
    table.index("id")
    table.index("size")
    edit(table, dict.fromkeys(range(1510, 1690), "long"))  # more labels than int8 can number
    upkeep.keeper.once()
    assert table.fragment_ids() == [0, 1]
    assert table.dataset().count_rows("size = 4") == 180


def test_rows_with_stable_ids_stay(tmp_path, functions, upkeep):
    table = filled(Database(tmp_path / "db", LAYOUTS[3]), functions, upkeep)
    edit(table, {7: "t90000"})
    upkeep.keeper.once()
    assert table.fragment_ids() == [0]
    check(table)


def test_a_write_during_the_fill_is_not_lost(db, functions, upkeep):
    table = filled(db, functions, upkeep)
    edit(table, {7: "t90000"})
    functions.allow(0)
    with upkeep.keeper.start("once") as once:
        once.wait_until((functions.home / "waiting").exists)
        rows = pa.table({"id": [7], "other": [-1]})
        table.open().merge_insert("id").when_matched_update_all().execute(rows)
        functions.allow(None)
        assert once.process.wait() == 0
    (row,) = table.dataset().to_table(filter="id = 7").to_pylist()
    assert (row["other"], row["vector"][0]) == (-1, 90000)
    assert functions.calls() == ["t90000"]
    assert strays(table) == set()
    assert list(table.path.glob("_deletions/*")) == list(table.path.glob("_deletions/0-*.bin"))[:1]
