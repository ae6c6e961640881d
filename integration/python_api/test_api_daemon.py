"""`start`: a daemon that belongs to a block or a process."""

import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import lancekeeper
from harness.binary import PATIENCE_SECONDS
from harness.package import application, is_alive, loud, until, values


def test_it_is_ready_logs_and_ends_with_the_block(connection, orders, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "lancekeeper")
    monkeypatch.setenv("NOTIFY_SOCKET", str(Path("notify").absolute()))
    lancekeeper.declare(orders, total="price * quantity")
    with lancekeeper.start(connection) as daemon:
        assert "watching tables=1" in caplog.messages
        assert "NOTIFY_SOCKET" not in Path(f"/proc/{daemon.pid}/environ").read_text()
        until(lambda: "filled" in caplog.text)
    assert not daemon.running
    assert not is_alive(daemon.pid)
    filled = next(record for record in caplog.records if record.message.startswith("filled"))
    assert (filled.name, filled.lancekeeper["column"]) == ("lancekeeper", "total")
    daemon.stop()


def test_wait_knows_of_the_columns_that_the_daemon_is_about_to_add(connection, module):
    with lancekeeper.start(connection, loud("db/late.lance", module.shout)):
        table = connection.create_table("late", [{"id": 1, "text": "a"}])
        lancekeeper.wait(table)
        assert table.to_arrow()["loud"].to_pylist() == ["A"]


def test_upkeep_takes_true_or_its_settings(connection):
    table = connection.create_table("t", [{"id": 0}])
    for number in range(1, 20):
        table.add([{"id": number}])
    (planned,) = lancekeeper.refresh(table, upkeep=True, dry_run=True).tables
    assert [step.action for step in planned.upkeep.due] == ["compact"]
    with lancekeeper.start(connection, upkeep={"keep_versions": "0s"}):
        until(lambda: len(connection.open_table("t").list_versions()) == 1)
        until(lambda: lancekeeper.status(table).tables[0].upkeep.fragments == 1)
    assert connection.open_table("t").count_rows() == 20
    with pytest.raises(lancekeeper.UsageError, match=r"defaults\.upkeep"):
        lancekeeper.start(connection, "config.yaml", upkeep={"compact": False})


def test_it_raises_the_daemons_own_message(connection):
    with pytest.raises(lancekeeper.UsageError, match='did you mean "workers"'):
        lancekeeper.start(connection, {"wokers": 1})
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(lancekeeper.Error, match=r"cannot listen.*in use"),
    ):
        lancekeeper.start(connection, listen=taken.getsockname()[1])


def test_a_daemon_that_was_killed_is_noticed(connection, caplog):
    daemon = lancekeeper.start(connection)
    os.kill(daemon.pid, signal.SIGKILL)
    until(lambda: not daemon.running)
    assert "the daemon has ended" in caplog.text
    with pytest.raises(lancekeeper.Error, match="signal 9"):
        daemon.stop()


def test_it_outlives_its_thread_and_keeps_its_config(connection, docs, module, caplog):
    caplog.set_level(logging.INFO, "lancekeeper")
    config = loud(docs, module.shout)
    with ThreadPoolExecutor(1) as thread:
        started = thread.submit(lancekeeper.start, connection, config)
    with started.result() as daemon:
        os.kill(daemon.pid, signal.SIGHUP)
        until(lambda: "reloaded the config" in caplog.text)
        docs.add([{"id": 3, "text": "c"}])
        lancekeeper.wait(docs, config=config)
    assert values(docs, "loud") == ["A", "B", "C"]


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_it_ends_with_its_process_though_a_forked_child_lives_on(orders, ending):
    source = """
daemon = lancekeeper.start("db")
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print(daemon.pid)
"""
    source += "signal.pause()" if ending == "kill" else ""
    with application(source) as app:
        pid = int(app.stdout.readline())
        if ending == "kill":
            app.kill()
            until(lambda: not is_alive(pid))
        app.wait(PATIENCE_SECONDS)
        assert not is_alive(pid)


def test_neither_ctrl_c_nor_a_forked_childs_exit_stops_it(orders):
    lancekeeper.declare(orders, total="price * quantity")
    source = """
with lancekeeper.start("db"):
    if os.fork() == 0:
        sys.exit()
    os.wait()
    try:
        os.killpg(0, signal.SIGINT)
        signal.pause()
    except KeyboardInterrupt:
        print("still here")
    sys.stdin.read()
"""
    with application(source) as app:
        assert app.stdout.readline() == "still here\n"
        orders.add([{"id": 2, "price": 1.0, "quantity": 3}])
        assert lancekeeper.wait(orders).current


def test_several_processes_pay_for_no_row_twice(docs, functions):
    config = loud("db/docs.lance", "functions.py:shout", batch_size=8)
    source = f"lancekeeper.start('db', {config}); print('ready'); sys.stdin.read()"
    with ExitStack() as running:
        apps = [running.enter_context(application(source)) for _ in range(3)]
        assert [app.stdout.readline() for app in apps] == ["ready\n"] * 3
        for start in (100, 200, 300):
            lancekeeper.wait(docs, config=config)
            docs.add([{"id": i, "text": f"t{i}"} for i in range(start, start + 40)])
        lancekeeper.wait(docs)
    assert None not in values(docs, "loud")
    assert len(Path("seen").read_text().splitlines()) == 122
