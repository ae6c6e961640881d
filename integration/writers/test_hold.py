"""`hold`, which keeps our commits away from a maintenance command."""

import fcntl
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from harness.binary import BINARY, FAILED, PATIENCE_SECONDS, USAGE


@contextmanager
def holding(path):
    """Yields `hold`, whose command prints its process id and ends with its standard input."""
    command = [BINARY, "hold", path, "--", "sh", "-c", "echo $$; exec cat"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        yield process


@pytest.mark.parametrize("end", ["command ends", "command dies", "hold dies"])
def test_no_commit_lands_until_the_hold_ends(keeper, db, end):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    with keeper.run(db) as daemon:
        daemon.wait_until(lambda: table.values("c") == [2])
        with holding(db) as hold:
            command = int(hold.stdout.readline())
            table.append({"x": [2]})
            stale, version = table.open(), table.version
            daemon.wait_until(lambda: "the table is held" in daemon.log)
            assert table.version == version
            stale.optimize()

            if end == "command ends":
                hold.stdin.close()
            else:
                os.kill(command if end == "command dies" else hold.pid, signal.SIGKILL)
            codes = {"command ends": 0, "command dies": 137, "hold dies": -signal.SIGKILL}
            assert hold.wait(PATIENCE_SECONDS) == codes[end]
            daemon.wait_until(lambda: table.values("c") == [2, 4])


def test_declare_waits_for_the_hold(keeper, db):
    table = db.create({"x": [1]}, {})
    with holding(table) as hold:
        hold.stdout.readline()
        with keeper.start("declare", table, "c", "x * 2") as declare:
            declare.wait_for_log("the table is held")
            assert table.version == 1
            hold.stdin.close()
            assert declare.process.wait(PATIENCE_SECONDS) == 0
    assert table.values("c") == [None]


def test_it_waits_for_a_commit_in_flight(db):
    table = db.create({"x": [1]}, {})
    committer = os.open(table, os.O_RDONLY)
    fcntl.flock(committer, fcntl.LOCK_EX)
    with holding(table) as hold:
        assert b"waiting for a commit" in hold.stderr.readline()
        os.close(committer)
        assert int(hold.stdout.readline())


def test_holds_overlap_and_pass_signals_on(db):
    db.create({"x": [1]}, {})
    with holding(db) as first, holding(db) as second:
        assert int(first.stdout.readline()) != int(second.stdout.readline())
        first.terminate()
        assert first.wait(PATIENCE_SECONDS) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["db", "--", "sh", "-c", "exit 42"], 42),
        (["db", "--", "no-such-program"], 127),
        (["db", "true"], USAGE),
        (["db", "--"], USAGE),
        (["missing", "--", "true"], FAILED),
    ],
)
def test_exit_codes(db, arguments, code):
    db.create({"x": [1]}, {})
    done = subprocess.run([BINARY, "hold", *arguments], cwd=db.path.parent, capture_output=True)
    assert done.returncode == code, done.stderr


def test_nohup_covers_the_command(db):
    db.create({"x": [1]}, {})
    command = ["nohup", BINARY, "hold", db, "--", "sh", "-c", "kill -HUP $PPID $$; echo alive"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"alive\n")


def test_the_command_does_not_run_if_no_table_is_held(tmp_path):
    done = subprocess.run([BINARY, "hold", tmp_path, "--", "echo", "ran"], capture_output=True)
    assert (done.returncode, done.stdout) == (FAILED, b"")
    assert b"no table to hold" in done.stderr


def test_pending_rows_keep_counting_under_a_hold(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=filled")
        with holding(db) as hold:
            hold.stdout.readline()
            table.append({"x": [2]})
            daemon.wait_until(lambda: daemon.metric("pending_rows") == 1)
            table.append({"x": [3]})
            daemon.wait_until(lambda: daemon.metric("pending_rows") == 2)
        daemon.wait_until(lambda: table.values("c") == [2, 4, 6])
