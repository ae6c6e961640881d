"""`run` follows a database as it changes."""

import signal

import pytest

from harness import tamper
from harness.binary import OK


def test_catches_up_then_follows_appends(keeper, any_db):
    table = any_db.create({"x": [1]}, {"c": "x * 2"})
    with keeper.run(any_db) as daemon:
        daemon.wait_until(lambda: table.values("c") == [2])
        table.append({"x": [2]})
        daemon.wait_until(lambda: table.values("c") == [2, 4])
        table.append({"x": [3]})
        daemon.wait_until(lambda: table.values("c") == [2, 4, 6])

    assert table.replaced_fragments_after(1) == [[0], [1], [2]]


def test_follows_new_tables_and_declarations(keeper, db):
    first = db.create({"x": [1]}, {"c": "x * 2"}, "first")
    with keeper.run(db) as daemon:
        daemon.wait_until(lambda: first.values("c") == [2])

        second = db.create({"x": [5]}, {}, "second")
        second.declare({"c": "x + 1"})
        daemon.wait_until(lambda: second.values("c") == [6])
        second.append({"x": [6]})
        daemon.wait_until(lambda: second.values("c") == [6, 7])


def test_follows_updates_under_recompute(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.configure(f"tables: [{{path: {db.path}, on_input_change: recompute}}]")
    with keeper.run() as daemon:
        daemon.wait_until(lambda: table.values("c") == [2, 4])
        table.update("id = 0", {"x": 10})
        daemon.wait_until(lambda: table.values("c") == [20, 4])


def test_no_write_fails_or_is_lost_beside_the_daemon(keeper, db):
    keeper.configure("defaults: {on_input_change: recompute}")
    xs = dict(enumerate(range(20)))
    table = db.create({"x": list(xs.values())}, {"c": "x * 2"})
    with keeper.run(db) as daemon:
        daemon.wait_until(lambda: None not in table.values("c"))
        for step in range(10):
            table.append({"x": [step]})
            table.update(f"id = {step}", {"x": 100 + step})
            table.delete(f"id = {10 + step}")
            xs |= {20 + step: step, step: 100 + step}
            del xs[10 + step]
        expected = [xs[key] for key in sorted(xs)]
        daemon.wait_until(lambda: table.values("c") == [x * 2 for x in expected])

    assert table.values("x") == expected


def test_bad_rows_and_bad_tables_do_not_stop_it(keeper, db):
    broken = db.create({"x": [1]}, {"c": "x * 2"}, "broken")
    tamper.damage(tamper.newest_manifest(broken), "truncated")
    table = db.create({"x": [0, 5]}, {"c": "10 / x"})

    with broken.untouched(), keeper.run(db) as daemon:
        daemon.wait_until(lambda: table.values("c") == [None, 2])
        table.append({"x": [10]})
        daemon.wait_until(lambda: table.values("c") == [None, 2, 1])
        daemon.wait_until(lambda: "broken.lance" in daemon.log)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_signal_stops_it_cleanly(keeper, db, stop):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    with keeper.run(db) as daemon:
        daemon.wait_until(lambda: table.values("c") == [2])
        assert daemon.stop(stop) == OK
    table.dataset().validate()
