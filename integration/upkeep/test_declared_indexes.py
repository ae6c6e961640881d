"""`indexes:` in the config, and the retraining of vector indexes."""

import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER, TIMED_OUT
from harness.tables import Database, Table
from harness.upkeep import check_searches, documents, segments, strays, unindexed, vectors

ALL_KINDS = {
    "id": "btree",
    "shelf": {"kind": "bitmap", "name": "shelves"},
    "tags": "label_list",
    "text": {"kind": "fts", "with_position": True},
    "vector": {"kind": "ivf_pq", "metric": "dot"},
}


def model(table):
    segment = table.dataset().stats.index_stats("vector_idx")["indices"][0]
    return segment["index_type"], segment["metric_type"], segment["num_partitions"]


def test_declared_indexes_are_created_and_kept_without_upkeep(keeper, upkeep, db):
    table = db.create(documents(100, seed=0), {})
    upkeep.configure(table, "off", indexes=ALL_KINDS)
    report = keeper.once().table()
    assert report.state == "current"
    assert report.indexes["vector_idx"].reason.startswith("it waits for 256 vectors")
    assert set(segments(table.dataset())) == {"id_idx", "shelves", "tags_idx", "text_idx"}

    for seed in range(1, 6):
        table.append(documents(100, seed))
    assert keeper.once().table().state == "current"
    assert len(table.fragment_ids()) == 6
    assert not unindexed(table.dataset())
    assert model(table) == ("IVF_PQ", "dot", 1)
    check_searches(table.open())
    phrase = table.open().search('"word3 common"', query_type="fts").limit(999).to_arrow()
    assert len(phrase) == table.values("text").count("word3 common")

    # Neither another declaration nor none at all costs an index.
    with table.untouched():
        upkeep.configure(table, "off", indexes={"vector": {"kind": "ivf_pq", "metric": "l2"}})
        reason = keeper.once(expect=LEFT_OVER).table().indexes["vector_idx"].reason
        assert "ivf_pq with the metric dot, unlike its declaration" in reason


def test_a_vector_index_waits_for_values_and_passes_over_nulls(keeper, upkeep, db):
    nulls = pa.nulls(300, vectors(1, 0).type)
    table = db.create_with_pylance({"vector": nulls, "text": pa.nulls(300, pa.string())})
    upkeep.configure(table, {"compact": "off"}, indexes={"vector": "ivf_pq", "text": "fts"})
    report = keeper.once().table()
    assert (report.state, report.upkeep.due) == ("current", [])
    assert report.indexes["vector_idx"].reason.endswith("and there are 0")
    calls = upkeep.calls()
    keeper.once()
    assert upkeep.calls() == calls

    table.append({"vector": vectors(3000, 1), "text": ["word"] * 3000})
    keeper.once()
    table.dataset().insert(pa.table({"id": [-1]}))
    assert keeper.once().table().state == "current"
    assert len(segments(table.dataset())) == 2
    assert not unindexed(table.dataset())


def test_an_outgrown_vector_index_is_retrained(keeper, upkeep, db):
    table = db.create({"vector": vectors(300, 0, size=2)}, {})
    table.dataset().create_index("vector", "IVF_FLAT", metric="cosine")
    table.append({"vector": vectors(40_000, 1, size=2)})
    upkeep.configure(table)
    (step,) = keeper.once().table().upkeep.done
    assert (step.action, step.index) == ("retrain", "vector_idx")
    assert step.reason == "its partitions are meant for 8,192 rows, and the table has 40,300"
    kind, metric, partitions = model(table)
    assert (kind, metric, partitions > 3) == ("IVF_FLAT", "cosine", True)
    keeper.forget()
    assert keeper.once().table().commits == 0


def test_an_index_that_fails_costs_only_itself(keeper, upkeep, db):
    table = db.create(documents(1000, seed=0), {})
    table.index("id")
    table.dataset().create_scalar_index("text", "INVERTED")
    for seed in range(4):
        table.append(documents(5, seed))
    upkeep.configure(table, indexes={"tags": "btree", "missing": "btree"})
    upkeep.steer("crash", "text")
    indexes = keeper.once(expect=LEFT_OVER).table().indexes
    assert "ended with exit status 9" in indexes["text_idx"].reason
    assert "BTREE/BITMAP index column tags must be" in indexes["tags_idx"].reason
    assert '"missing", which is not a column' in indexes["missing_idx"].reason
    assert (len(table.fragment_ids()), unindexed(table.dataset())) == (2, {"text_idx"})
    assert not strays(table)

    upkeep.steer("crash", None)
    upkeep.configure(table)
    assert keeper.once().table().state == "current"
    assert not unindexed(table.dataset())


EMBED = """
def embed(texts, turn):
    record(texts.to_pylist())
    return [[(int(text) * turn * k) % 97 for k in range(1, 9)] for text in texts.to_pylist()]
"""


@pytest.mark.parametrize(("rollout", "turn"), [("in_place", 5), ("atomic", 1)])
def test_a_new_version_of_a_function_retrains_its_index_once(
    keeper, upkeep, functions, db, rollout, turn
):
    """With the same turn as before, the new model may be the old one."""
    functions.define(EMBED)
    table = db.create({"text": list(map(str, range(300)))}, {})

    def run(version, turn):
        settings = {"version": version, "args": {"turn": turn}, "rollout": rollout}
        column = functions.column("embed", type="vector(8)", batch_size=512, **settings)
        upkeep.configure(table, columns={"vector": column}, indexes={"vector": "ivf_flat"})
        report = keeper.once().table()
        assert report.state == "current"
        return [step.action for step in report.upkeep.done]

    assert run("1", 1) == ["create"]
    for text in "1234":
        table.append({"text": [text]})
    assert run("2", turn) == ["compact", "retrain"]
    assert functions.paid() <= 300 + 304
    assert run("2", turn) == []
    assert not unindexed(table.dataset())


def test_odd_names_and_a_shallow_clone(keeper, upkeep, tmp_path):
    def rows(seed):
        nested = pa.StructArray.from_arrays([vectors(100, seed)], ["Inner Vector"])
        return {"My Key": range(100 * seed, 100 * seed + 100), "box": nested}

    source = Database(tmp_path / "source").create(rows(0), {})
    source.dataset().create_scalar_index("My Key", "BTREE")
    for seed in range(1, 4):
        source.append(rows(seed))
    clone = Table(tmp_path / "a b%41#é" / "t.lance")
    source.dataset().shallow_clone(str(clone.path), source.version)
    upkeep.configure(clone, {"keep_versions": "0s"}, indexes={"box.Inner Vector": "ivf_sq"})
    with source.untouched():
        report = keeper.once().table()
    assert [step.action for step in report.upkeep.done] == ["compact", "create", "clean"]
    assert clone.dataset().to_table() == source.dataset().to_table()
    assert not unindexed(clone.dataset())


def test_wait_lasts_until_a_full_text_search_works(keeper, upkeep, db):
    table = db.create(documents(10, seed=0), {})
    config = upkeep.configure(table, indexes={"id": "btree"})
    keeper.call("wait", "--config", config, "--timeout", "0")
    upkeep.configure(table, indexes={"text": "fts"})
    late = keeper.call("wait", "--config", config, "--timeout", "0", expect=TIMED_OUT)
    assert "still pending: the index text_idx" in late.stderr
    with keeper.run():
        keeper.call("wait", "--config", config)
        assert table.open().search("common", query_type="fts").to_list()


def test_an_index_that_keeps_failing_costs_an_idle_table_no_versions(keeper, upkeep, db):
    table = db.create({"x": [0]}, {})
    for x in range(4):
        table.append({"x": [x]})
    table.index("id")
    upkeep.configure(table)
    upkeep.steer("crash", "id")
    keeper.once(expect=LEFT_OVER)
    assert keeper.once(expect=LEFT_OVER).table().commits == 0
    upkeep.steer("crash", None)
    keeper.once()
    assert (table.fragment_ids(), unindexed(table.dataset())) == ([5], set())
