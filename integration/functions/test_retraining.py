"""A vector index that has learnt from an earlier version of a function is reported."""

import pytest
from lancedb.index import IvfFlat, IvfPq

from harness.binary import LEFT_OVER
from harness.report import parse_report

SOURCE = """
import random
def embed(texts, version):
    record([len(texts)])
    rows = [random.Random(f"{version}{text}") for text in texts.to_pylist()]
    return [[row.random() for _ in range(4)] for row in rows]
"""
INDEXES = {
    "in_place": IvfFlat(num_partitions=3),
    "atomic": IvfPq(num_partitions=2, num_sub_vectors=2, num_bits=4),
}


@pytest.mark.parametrize("rollout", INDEXES)
def test_only_a_retraining_clears_the_need_for_one(db, keeper, functions, rollout):
    def configure(version):
        settings = {"type": "vector(4)", "rollout": rollout, "args": {"version": version}}
        functions.configure(table, v=functions.column("embed", version=version, **settings))

    def index():
        keeper.forget()
        return parse_report(keeper.call("status", "--json", table).stdout).table().indexes["v_idx"]

    functions.define(SOURCE)
    table = db.create({"text": [f"t{i}" for i in range(300)]}, {})
    configure("1")
    keeper.once()
    table.open().create_index("v", config=INDEXES[rollout])
    assert index().state == "current"

    # A rebuild would be of no use before the values are new.
    configure("2")
    with functions.switch("down"):
        keeper.once(expect=LEFT_OVER)
    table.open().create_index("v", config=INDEXES[rollout])
    assert not index().needs_rebuild
    assert ("once the column is current" in index().reason) == (rollout == "in_place")

    assert keeper.once().table().indexes["v_idx"].needs_rebuild
    table.append({"text": ["new"]})
    keeper.once()
    table.compact()
    assert (index().needs_rebuild, index().state, index().rows_unindexed) == (True, "pending", 0)
    assert "trained on version 1" in keeper.call("status", "--problems", table).stdout

    if rollout == "atomic":
        table.dataset().optimize.optimize_indices(retrain=True)
    else:
        table.open().create_index("v", config=INDEXES[rollout])
    assert (index().needs_rebuild, index().state) == (False, "current")
    keeper.once()
    assert table.metadata("v")["lancekeeper.training"] == '{"format":1}'
    with table.untouched():
        keeper.once()
