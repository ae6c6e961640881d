"""Under rollout: atomic, a new version is built aside, and one commit switches to it."""

import json
import signal
from contextlib import closing
from itertools import count

import pytest
from lancedb.index import IvfFlat

from harness.binary import LEFT_OVER
from harness.bucket import Bucket

# A vector tells its row and the version that made it.
SOURCE = """
def embed(texts, version, size):
    values = texts.to_pylist()
    record(values)
    bad = "bad" if version > 1 and not os.path.exists("mended") else None
    return [[] if text == bad else [sum(text.encode()), *[version] * (size - 1)] for text in values]
"""
TEXTS = sorted(f"t{i}" for i in range(40))


def vector(text, version, size=2):
    return [sum(text.encode()), *[version] * (size - 1)]


def configure(functions, table, version, size=2, others=None, **settings):
    args = {"version": version, "size": size}
    settings = {"rollout": "atomic", "batch_size": 10, "type": f"vector({size})"} | settings
    column = functions.column("embed", args=args, version=str(version), **settings)
    functions.configure(table, vector=column, **(others or {}))


def filled(db, keeper, functions, texts=TEXTS):
    functions.define(SOURCE)
    table = db.create({"text": texts, "n": [0] * len(texts)}, {})
    configure(functions, table, 1)
    keeper.once()
    functions.calls()
    return table


@pytest.fixture
def table(db, keeper, functions):
    return filled(db, keeper, functions)


def stop_halfway(table, keeper, functions, version, size=2):
    """Leaves 20 rows of the version in the table's folder, and none in the state folder."""
    configure(functions, table, version, size, publish_every="1ns")
    functions.calls()
    functions.allow(limit := functions.paid() + 20)
    with keeper.run() as daemon:
        daemon.wait_until(lambda: functions.is_waiting(limit) and functions.checkpoints() == [])
        daemon.stop(signal.SIGKILL)
    functions.allow(None)
    keeper.forget()


def nearest(table, query):
    found = table.open().search(query).nprobes(4).limit(3).to_list()
    return [(row["_distance"], row["vector"]) for row in found]


def check_switched(table, version, size=2):
    assert table.values("vector") == [vector(text, version, size) for text in table.values("text")]
    for rows in table.history():
        if "vector" in rows.column_names:
            assert len({each[1] for each in rows["vector"].to_pylist() if each}) <= 1
    check_nothing_is_left(table)


def check_nothing_is_left(table):
    assert "next" not in json.loads(table.metadata("vector")["lancekeeper.function"])
    assert list(table.path.glob("_lancekeeper/*")) == []
    versions = [table.dataset(each["version"]) for each in table.dataset().versions()]
    named = {f.path for v in versions for each in v.get_fragments() for f in each.data_files()}
    assert {file.name for file in table.path.glob("data/*-lk.lance")} <= named
    table.dataset().validate()


def test_the_work_survives_a_kill_a_lost_state_folder_and_writers(table, keeper, functions):
    table.declare({"first": "vector[1] + vector[2]"})
    keeper.once()
    names = table.read().column_names
    stop_halfway(table, keeper, functions, 2, size=3)
    with table.untouched():
        column = functions.report("status").column("vector")
        assert "20 of 40 rows done" in keeper.call("status", table).stdout
        keeper.call("wait", table, "--timeout", "10ms", expect=4)
        assert "being rolled out" in keeper.call("recompute", table, "vector", expect=2).stderr
    assert (column.state, column.function_version) == ("pending", "1")
    assert (column.next_function_version, column.rows_checkpointed) == ("2", 20)
    assert table.read().column_names == names
    assert table.open().search(vector("t0", 1)).limit(1).to_list()[0]["text"] == "t0"

    table.update("id = 0", {"text": "edited"})
    table.update("id % 3 = 1", {"n": 1})
    table.append({"text": ["new"], "n": [0]})
    table.compact()
    before = table.version
    others = {"size": functions.column("size", inputs=["text"], type="int8", where="id = 40")}
    configure(functions, table, 2, size=3, others=others)
    assert keeper.once().column("vector").rows_computed == 22
    assert functions.calls() == ["edited", "new", "new", *TEXTS]
    check_switched(table, 2, size=3)
    assert table.operation_names_after(before).count("Merge") == 2  # the other adds `size`
    assert table.read().column_names[: len(names)] == names
    assert table.values("first") == [sum(text.encode()) + 2 for text in table.values("text")]
    keeper.forget()
    with table.untouched():
        assert keeper.once().table().state == "current"


@pytest.mark.every_judge
def test_a_handle_from_before_the_switch_goes_on_writing(db, keeper, functions):
    table = filled(db, keeper, functions, ["a", "b", "c"])
    appender, builder, updater, deleter, merger = (table.open() for _ in range(5))
    rows = merger.to_arrow()
    configure(functions, table, 2)
    keeper.once()
    appender.add([{"id": 3, "text": "d", "n": 0, "vector": None}])
    builder.create_index("vector", config=IvfFlat(num_partitions=1))
    assert nearest(table, vector("a", 2))[0] == (0, vector("a", 2))
    updater.update("id = 0", {"text": "z"})
    deleter.delete("id = 1")
    keeper.once()
    assert table.values("text") == ["z", "c", "d"]
    check_switched(table, 2)

    # A writer can still bring an old value, but its fingerprint gives it away.
    merger.merge_insert("id").when_matched_update_all().execute(rows)
    keeper.once()
    assert table.values("vector") == [vector(text, 2) for text in "acd"]

    # After a change of type, that holds for the writes that leave the column out.
    for handle in (appender, updater, deleter, merger):
        handle.checkout_latest()
    configure(functions, table, 3, size=3)
    keeper.once()
    appender.add([{"id": 4, "text": "e", "n": 0}])
    updater.update("id = 0", {"text": "z"})
    deleter.delete("id = 2")
    merger.merge_insert("id").when_matched_update_all().execute([{"id": 3, "text": "y", "n": 0}])
    keeper.once()
    assert table.values("vector") == [vector(text, 3, 3) for text in "zye"]
    check_nothing_is_left(table)


def test_a_writer_that_never_pauses_does_not_hold_up_the_switch(table, keeper, functions):
    configure(functions, table, 2)
    handle, numbers = table.open(), count()

    def write_and_look():
        n = next(numbers)
        handle.update(f"id = {n % 40}", {"text": f"edit{n}"})
        return any(each and each[1] == 2 for each in handle.to_arrow()["vector"].to_pylist())

    with keeper.run() as daemon:
        daemon.wait_until(write_and_look)
        keeper.call("wait", table)
        assert daemon.stop(signal.SIGTERM) == 0
    keeper.once()
    check_switched(table, 2)


def test_going_back_or_on_to_a_third_version_cleans_up(table, keeper, functions):
    stop_halfway(table, keeper, functions, 2)
    functions.calls()
    configure(functions, table, 1)
    keeper.once()
    assert functions.calls() == []
    check_switched(table, 1)

    stop_halfway(table, keeper, functions, 2)
    configure(functions, table, 3)
    assert keeper.once().column("vector").rows_computed == 40
    check_switched(table, 3)

    stop_halfway(table, keeper, functions, 4)
    keeper.call("drop", table, "vector")
    assert list(table.path.glob("_lancekeeper/*")) == []


def test_a_failed_row_holds_up_the_switch_only_under_on_error_stop(db, keeper, functions):
    table = filled(db, keeper, functions, ["a", "bad"])
    configure(functions, table, 2, on_error="stop")
    for report in (keeper.once(expect=LEFT_OVER), functions.report("status", expect=LEFT_OVER)):
        assert (report.column("vector").state, report.column("vector").rows_failed) == (
            "blocked",
            1,
        )
    assert table.values("vector") == [vector("a", 1), vector("bad", 1)]
    with functions.switch("mended"):
        keeper.once("--retry-failed")
    check_switched(table, 2)

    configure(functions, table, 3)
    assert keeper.once(expect=LEFT_OVER).column("vector").rows_failed == 1
    assert table.values("vector") == [vector("a", 3), None]


def test_what_cannot_be_rolled_out_is_refused_before_any_call(table, keeper, functions):
    table.declare({"first": "vector[1]"})
    keeper.once()
    for settings, reason in (
        ({"size": 3, "rollout": "in_place"}, "set rollout: atomic"),
        ({"on_input_change": "keep"}, "on_input_change: keep"),
        ({"type": "bool"}, 'would break the column "first"'),
    ):
        configure(functions, table, 2, **settings)
        with table.untouched():
            assert reason in keeper.once(expect=LEFT_OVER).column("vector").reason
    assert functions.calls() == []


def test_an_applications_own_vectors_are_replaced_at_once(db, keeper, functions):
    functions.define(SOURCE)
    table = db.create({"text": ["a"], "vector": [[0.0, 1.0]]}, {})
    table.append({"text": [" b"], "vector": [[0.0, 1.0]]})
    table.declare({"trimmed": "btrim(text)"})
    others = {"size": functions.column("size", inputs=["vector"], type="int8")}
    configure(functions, table, 2, 3, others, adopt="recompute", inputs=["trimmed"])
    keeper.once()
    assert table.values("vector") == [vector("a", 2, 3), vector("b", 2, 3)]
    assert table.values("size") == [3, 3]
    check_nothing_is_left(table)


def test_no_index_answers_with_the_old_values(table, keeper, functions):
    table.open().create_index("vector", config=IvfFlat(num_partitions=2))
    configure(functions, table, 2)
    keeper.once()
    want = [(0, vector("t0", 2)), (1, vector("t1", 2)), (4, vector("t2", 2))]
    assert nearest(table, vector("t0", 2)) == want
    table.compact()
    assert table.open().index_stats("vector_idx").num_indexed_rows == 40
    assert nearest(table, vector("t0", 2)) == want

    configure(functions, table, 3, size=3)
    assert "vector_idx" in keeper.call("once", "-c", functions.config).stderr
    assert list(table.open().list_indices()) == []
    assert nearest(table, vector("t0", 3, 3))[0] == (0, vector("t0", 3, 3))


def test_on_an_object_store(keeper, functions):
    functions.define(SOURCE)
    with closing(Bucket()) as bucket:
        keeper.environment |= bucket.environment
        url = f"{bucket.url}/db/t.lance"
        bucket.connect(f"{bucket.url}/db").create_table("t", [{"text": text} for text in TEXTS])
        configure(functions, url, 1)
        keeper.once()
        stop_halfway(url, keeper, functions, 2)
        assert keeper.once().column("vector").rows_computed == 20
        assert bucket.dataset(url).to_table()["vector"].to_pylist() == [vector(t, 2) for t in TEXTS]
        assert [name for name in bucket.names(url) if "rollout" in name] == []
