"""When `run` fills: after bursts, between commits and on schedules."""

import signal
import time

import pyarrow as pa

from harness.binary import OK

DOUBLED = {"c": "x * 2"}


def test_burst_of_appends_is_filled_together(keeper, db):
    settle_seconds, stalls = 1, 0
    keeper.configure(f"defaults: {{settle: {settle_seconds}s, max_delay: 1h}}")
    table = db.create({"x": [0]}, DOUBLED)
    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=filled")
        version, handle = table.version, table.open()
        for x in range(1, 201):
            started = time.monotonic()
            handle.add(pa.table({"id": [x], "x": [x]}))
            # The pause between two commits spans parts of two calls.
            stalls += time.monotonic() - started > settle_seconds / 2
        daemon.wait_until(lambda: table.values("c") == list(range(0, 402, 2)))
        assert daemon.stop(signal.SIGTERM) == OK
    # A stall of the writer can end a burst, which rightly costs a fill and its signatures.
    assert table.version - version - 200 <= 6 + 2 * stalls


def test_fills_share_the_commit_that_signs_them(keeper, db):
    keeper.configure("defaults: {settle: 0s, commit_gap: 0s}")
    table = db.create({"x": [0]}, DOUBLED | {"never": "nullif(x, x)"})
    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=filled")
        version = table.version
        for x in range(1, 11):
            table.append({"x": [x]})
            daemon.wait_for_log("msg=filled", times=x + 1)
        assert keeper.call("wait", table, "--timeout", "0s").returncode == OK
        assert daemon.stop(signal.SIGTERM) == OK
    assert table.version - version <= 2.2 * 10
    assert table.refresh("c") == 0


def test_a_kill_before_signing_costs_only_a_check(keeper, db):
    table = db.create({"x": [0]}, DOUBLED)
    keeper.once(table)
    for x, computed in ((1, 0), (2, 1)):
        with keeper.run(db) as daemon:
            table.append({"x": [x]})
            daemon.wait_for_log("msg=filled")
            version = table.version
            daemon.stop(signal.SIGKILL)
        if computed:
            keeper.forget()
        column = keeper.once(table).column("c")
        assert (column.rows_computed, column.rows_written) == (computed, 0)
        assert table.operation_names_after(version) == ["UpdateConfig"]
        assert table.refresh("c") == 0


def test_max_delay_ends_the_wait_for_a_pause(keeper, db):
    keeper.configure("defaults: {settle: 1h, max_delay: 50ms, catch_up: 'off'}")
    table = db.create({"x": [1]}, DOUBLED)
    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=filled")
        table.append({"x": [2]})
        daemon.wait_until(lambda: table.values("c") == [2, 4])


def test_commit_gap_holds_back_its_own_table_only(keeper, db):
    spaced, free = (db.create({"x": [1]}, DOUBLED, name) for name in ("spaced", "free"))
    keeper.configure(f"workers: 1\ntables: [{{path: {spaced.path}, commit_gap: 1h}}]")
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=filled", times=2)
        spaced.append({"x": [2]})
        daemon.wait_until(lambda: daemon.metric("pending_rows", table=spaced.path) == 1)
        free.append({"x": [2]})
        daemon.wait_until(lambda: free.values("c") == [2, 4])
        assert daemon.stop(signal.SIGTERM) == OK
    assert spaced.values("c") == [2, None]


def test_reload_shortens_a_commit_gap_that_is_being_waited_out(keeper, db):
    keeper.configure("defaults: {commit_gap: 1h}")
    table = db.create({"x": [1]}, DOUBLED)
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=filled")
        table.append({"x": [2]})
        daemon.wait_until(lambda: daemon.metric("pending_rows") == 1)
        keeper.configure("defaults: {commit_gap: 0s}")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: table.values("c") == [2, 4])


def test_catch_up_finds_a_commit_that_nothing_told_of(keeper, db):
    keeper.configure("watch: poll\npoll: 1h\ndefaults: {catch_up: '@every 1s'}")
    table = db.create({"x": [1]}, DOUBLED)
    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=filled")
        table.append({"x": [2]})
        daemon.wait_until(lambda: table.values("c") == [2, 4])


def test_scheduled_columns_wait_for_their_turn(keeper, db):
    table = db.create({"x": [1]}, {"prompt": "x + 1", "often": "x + 2", "seldom": "x + 3"})
    keeper.configure(f"""
tables:
  - path: {table.path}
    catch_up: "off"
    time_zone: Asia/Tokyo
    columns:
      often: {{schedule: "@every 2s"}}
      seldom: {{schedule: "0 2 29 2 *"}}
""")
    with keeper.run() as daemon:
        # A column that has never had a turn gets one at once.
        daemon.wait_until(lambda: table.values("seldom") == [4])
        table.append({"x": [10]})
        daemon.wait_until(lambda: table.values("often") == [3, 12])
        assert (table.values("prompt"), table.values("seldom")) == ([2, 11], [4, None])

    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("passes_total") > 0)
        assert table.values("seldom") == [4, None], "a restart is not a turn"

    keeper.once()
    assert table.values("seldom") == [4, 13]
