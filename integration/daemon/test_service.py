"""What a service manager sees of `run`: signals, sd_notify and the HTTP listener."""

import os
import signal
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness.binary import FAILED, OK, PATIENCE_SECONDS

DOUBLED = {"c": "x * 2"}


@pytest.fixture
def notified(keeper):
    """Returns a function that waits for the next sd_notify message."""
    # A socket's path must be short, which tmp_path need not be.
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        keeper.environment["NOTIFY_SOCKET"] = f"{folder}/notify"
        manager.bind(f"{folder}/notify")
        manager.settimeout(PATIENCE_SECONDS)
        yield lambda: manager.recv(4096).decode()


def test_sighup_takes_a_good_config_and_survives_a_bad_one(keeper, db):
    first, second = (db.create({"x": [1]}, DOUBLED, name) for name in ("first", "second"))
    config = keeper.configure(f"tables: [{first.path}]")
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(lambda: first.values("c") == [2])

        keeper.configure(f"tables: [{second.path}]\nworkrs: 1")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log(f"{config}:2")
        first.append({"x": [2]})
        daemon.wait_until(lambda: first.values("c") == [2, 4])
        assert (daemon.metric("config_ok"), second.values("c")) == (0, [None])

        keeper.configure(f"tables: [{second.path}]\nworkers: 1")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: daemon.watched() == {"second"})
        first.append({"x": [3]})
        second.append({"x": [3]})
        daemon.wait_until(lambda: second.values("c") == [2, 6])
        assert (daemon.metric("config_ok"), first.values("c")) == (1, [2, 4, None])


def test_notifies_of_start_reloads_and_stop(keeper, db, notified):
    keeper.configure("workers: 1")
    with keeper.run(db) as daemon:
        assert notified() == "READY=1"
        # systemd waits for READY after a reload that is refused, too.
        for config in (None, "workers: 2", "workers: many", None):
            before = time.monotonic_ns() // 1000
            if config:
                keeper.configure(config)
            else:
                daemon.process.send_signal(signal.SIGHUP)
            fields = dict(line.split("=") for line in notified().splitlines())
            assert fields["RELOADING"] == "1"
            assert before <= int(fields["MONOTONIC_USEC"]) <= time.monotonic_ns() // 1000
            assert notified() == "READY=1"
        assert daemon.stop(signal.SIGTERM) == OK
        assert notified() == "STOPPING=1"


def test_feeds_the_watchdog(keeper, db, notified):
    keeper.environment["WATCHDOG_USEC"] = "60000"
    with keeper.run(db):
        messages = [notified() for _ in range(4)]
    assert [each for each in messages if each != "READY=1"][:3] == ["WATCHDOG=1"] * 3


def test_second_signal_aborts_a_stop_that_hangs(keeper, db):
    config = keeper.configure("workers: 1")
    writers = []

    def is_reading():
        with suppress(OSError):
            writers.append(os.open(config, os.O_WRONLY | os.O_NONBLOCK))
        return bool(writers)

    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=watching")
        # A pipe with nothing in it stands for a disk that has stopped answering.
        config.unlink()
        os.mkfifo(config)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(is_reading)
        # Two kinds, because the kernel may merge two of one.
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.stop(signal.SIGINT) == FAILED
    os.close(writers[0])
    assert "aborting" in daemon.log


def test_probes_and_metrics(keeper, db):
    table = db.create({"x": [0, 5, 10]}, {"c": "10 / x"})
    version = table.version
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("passes_total") > 0)
        daemon.wait_until(lambda: daemon.metric("oldest_pending_commit_age_seconds") == 0)

        assert daemon.get("/healthz") == daemon.get("/readyz") == (200, "ok\n")
        assert daemon.get("/other")[0] == 404
        expected = {
            "rows_filled_total": 2,
            "failed_rows": 1,
            "pending_rows": 0,
            "commits_total": table.version - version,
            "conflicts_total": 0,
            "wasted_rows_total": 0,
        }
        assert {name: daemon.metric(name, table=table.path) for name in expected} == expected
        text = daemon.get("/metrics")[1]
        for name in [*expected, "oldest_pending_commit_age_seconds", "pass_duration_seconds"]:
            assert f"# TYPE lancekeeper_{name} " in text


def test_opens_no_socket_unless_asked(keeper, db):
    with keeper.run(db) as daemon:
        daemon.wait_for_log("msg=watching")
        opened = [os.path.realpath(fd) for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()]
    assert not [each for each in opened if "socket:" in each]


def test_port_in_use_fails_the_start(keeper, db):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert port in keeper.call("run", db, "--listen", port, expect=FAILED).stderr
