"""Expensive work is published as it goes, and never thrown away."""

import random
import signal
from contextlib import suppress

import pytest

from harness.binary import PATIENCE_SECONDS
from harness.functions import is_running

TEXTS = sorted(f"t{i}" for i in range(40))
LOUD = [text.upper() for text in TEXTS]


@pytest.fixture
def table(db, functions):
    """Its function stops after half of the rows."""
    table = db.create({"text": TEXTS, "n": [0] * 40}, {})
    functions.configure(table, loud=functions.column(batch_size=10, publish_every="1h"))
    functions.allow(20)
    return table


def test_a_kill_loses_no_call(table, keeper, functions):
    with keeper.run() as daemon:
        daemon.wait_until(lambda: functions.is_waiting(after=20))
        column = functions.report("status").column("loud")
        assert (column.rows_pending, column.rows_checkpointed) == (40, 20)
        assert column.rows_per_second > 0 < column.seconds_left
        assert "rows a second, about" in keeper.call("status", "-c", functions.config).stdout
        daemon.stop(signal.SIGKILL)
    (checkpoint,) = functions.checkpoints()
    with checkpoint.open("ab") as torn:
        torn.write(checkpoint.read_bytes()[:40])
    table.append({"text": ["new"], "n": [0]})
    table.compact()
    functions.allow(None)
    assert keeper.once().column("loud").rows_reused == 20
    assert (functions.calls(), table.values("loud")) == (["new", *TEXTS], [*LOUD, "NEW"])
    assert functions.checkpoints() == []


def compact(table):
    table.delete("id < 5")
    table.compact()


RACES = {
    "compaction": (compact, LOUD[5:], []),
    "rows moved": (lambda table: table.update("id % 2 = 0", {"n": 1}), LOUD, []),
    "input rewritten": (
        lambda table: table.upsert_in_place({"id": [0], "text": ["other"]}),
        ["OTHER", *LOUD[1:]],
        ["other"],
    ),
}


@pytest.mark.parametrize(("write", "values", "more_calls"), RACES.values(), ids=RACES)
def test_a_writer_in_mid_fill_costs_no_call(table, keeper, functions, write, values, more_calls):
    with keeper.run() as daemon:
        daemon.wait_until(lambda: functions.is_waiting(after=20))
        write(table)
        functions.allow(None)
        daemon.wait_until(lambda: table.values("loud") == values)
        daemon.wait_until(lambda: functions.checkpoints() == [])
    assert functions.calls() == more_calls + TEXTS


def kill_halfway(keeper, functions):
    with keeper.run() as daemon:
        daemon.wait_until(lambda: functions.is_waiting(after=20))
        daemon.stop(signal.SIGKILL)
    (functions.home / "waiting").unlink()


def test_a_checkpoint_outlasts_its_fragment_for_rows_that_left_it(table, keeper, functions):
    kill_halfway(keeper, functions)
    more = [f"u{i}" for i in range(10, 60)]
    table.append({"text": more, "n": [0] * 50})
    table.update("id < 10 or id >= 40", {"n": 1})
    functions.configure(table, loud=functions.column(batch_size=10, publish_every="1ns"))
    functions.use_one_core()
    functions.allow(None)
    keeper.once()
    assert (functions.calls(), functions.checkpoints()) == (TEXTS + more, [])


def test_reused_results_outlast_another_move(table, keeper, functions):
    kill_halfway(keeper, functions)
    with keeper.run() as daemon:
        daemon.wait_until(lambda: functions.is_waiting(after=20))
        table.update("id < 10", {"n": 1})
        functions.allow(None)
        daemon.wait_until(lambda: table.values("loud") == LOUD)
        daemon.wait_until(lambda: functions.checkpoints() == [])
    assert functions.calls() == TEXTS


def test_once_beside_the_daemon_pays_for_no_row_again(table, keeper, functions):
    with keeper.run() as daemon, keeper.start("once") as once:
        daemon.wait_until(lambda: "waiting for another process" in daemon.log + once.log)
        functions.allow(None)
        assert once.process.wait(PATIENCE_SECONDS) == 0
        assert table.values("loud") == LOUD
    assert functions.calls() == TEXTS


def test_a_large_fragment_is_published_as_it_doubles(db, keeper, functions):
    table = db.create({"text": TEXTS}, {})
    functions.configure(table, loud=functions.column(where="false"))
    keeper.once()
    table.declare({"framed": "concat('<', loud, '>')"})
    before = table.version
    functions.configure(table, loud=functions.column(batch_size=5, publish_every="1ns"))
    keeper.once()
    versions = list(table.history())[before:]
    assert sorted({40 - each["loud"].null_count for each in versions}) == [0, 5, 10, 20, 40]
    for each in versions:
        assert each["framed"].to_pylist() == [v and f"<{v}>" for v in each["loud"].to_pylist()]
    assert (functions.calls(), table.refresh("framed")) == (TEXTS, 0)


def test_stretches_get_past_null_results_without_fingerprints(db, keeper, functions):
    table = db.create({"text": ["", None, "a", "b"]}, {})
    column = functions.column(batch_size=1, publish_every="1ns", on_input_change="keep")
    functions.configure(table, loud=column)
    _, shown = keeper.call_on_terminal("once")
    assert (functions.calls(), table.values("loud")[2:]) == (["", "None", "a", "b"], ["A", "B"])
    assert "4 of 4 rows" in shown


def test_a_random_history_beside_the_daemon_pays_once_for_each_input(db, keeper, functions):
    rng = random.Random(1)
    texts = {i: f"t{i}" for i in range(3000)}
    table = db.create({"text": list(texts.values()), "n": [0] * 3000}, {})
    functions.configure(table, loud=functions.column(concurrency=2, publish_every="5ms"))
    with keeper.run() as daemon:
        daemon.wait_until(lambda: bool(functions.workers()))
        for step in range(12):
            some = rng.sample(sorted(texts), 100)
            texts |= {i: f"t{i}.{step}" for i in [*some[:5], 3000 + step]}
            ids = [*some, 3000 + step]
            table.upsert({"id": ids, "text": [texts[i] for i in ids], "n": [step] * len(ids)})
            del texts[some[-1]]
            table.delete(f"id = {some[-1]}")
            if step % 4 == 3:
                with suppress(RuntimeError):  # it may lose to a fill
                    table.compact()
        want = [texts[i].upper() for i in sorted(texts)]
        daemon.wait_until(lambda: table.values("loud") == want)
    calls = functions.calls()
    assert len(calls) == len(set(calls))


def test_new_rows_do_not_wait_for_a_backlog(table, keeper, functions):
    functions.configure(table, loud=functions.column(batch_size=1, publish_every="1ns"))
    with keeper.run() as daemon:
        daemon.wait_until(lambda: functions.is_waiting(after=20))
        table.append({"text": ["new"], "n": [0]})
        functions.allow(25)
        daemon.wait_until(lambda: "new" in functions.calls())
        functions.allow(None)
        daemon.wait_until(lambda: table.values("loud") == [*LOUD, "NEW"])
        assert daemon.stop(signal.SIGTERM) == 0
    assert len((functions.home / "seen").read_text().splitlines()) == 41
    assert len(functions.workers()) == 1


def test_slow_functions_stall_no_other_table(db, keeper, functions):
    for name in "abc":
        db.create({"text": ["a"]}, {}, name)
    sql = db.create({"x": [1]}, {"y": "x * 2"}, "sql")
    functions.configure(db.path)
    functions.use_one_core()
    functions.allow(0)
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(lambda: functions.is_waiting(after=0))
        # A pass reports its pending rows as it starts on them, so all three want the worker.
        daemon.wait_until(lambda: daemon.metric("pending_rows", column="loud") == 3)
        sql.append({"x": [2]})
        daemon.wait_until(lambda: sql.values("y") == [2, 4])


def test_a_reload_replaces_workers_and_an_outdated_daemon_yields(db, keeper, functions):
    table = db.create({"text": ["a"]}, {})
    functions.configure(table)
    with keeper.run() as daemon:
        daemon.wait_for_log("msg=filled")
        (first,) = functions.workers()
        (functions.home / "suffix").write_text("!")
        functions.configure(table, loud=functions.column(version="2"))
        keeper.once()
        daemon.wait_for_log("another process has since declared it otherwise")
        table.append({"text": ["b"]})
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: table.values("loud") == ["A!", "B!"])
        assert not is_running(first)
    assert functions.calls() == ["a", "a", "b"]
