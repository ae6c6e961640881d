"""One table's trouble or backlog stays its own, and a stop leaves nothing of it behind."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import tamper
from harness.binary import BINARY, FAILED, OK, PATIENCE_SECONDS
from harness.tables import Database

DOUBLED = {"c": "x * 2"}
NOBODY = 65534


@pytest.fixture
def backlog(db):
    """A small table that takes minutes to fill: each row is 20 kB on its way."""
    texts = [f"a{row:09}" for row in range(400_000)]
    table = db.create_with_pylance({"s": texts}, "backlog", max_rows_per_file=1000)
    table.declare({"c": "length(lower(upper(reverse(lpad(s, 10000, 'é')))))"})
    return table


def unlisted_files(table):
    listed = {file.path for files in table.data_files().values() for file in files}
    return {file.name for file in (table.path / "data").iterdir()} - listed


def test_backlog_does_not_hold_up_another_table(keeper, db, backlog):
    keeper.configure("workers: 1")
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("pending_rows", table=backlog.path) > 0)
        small = db.create({"x": [1]}, DOUBLED)
        daemon.wait_until(lambda: small.values("c") == [2])
        assert daemon.metric("pending_rows", table=backlog.path) > 200_000
        assert daemon.metric("oldest_pending_commit_age_seconds", table=backlog.path) > 0


def test_sigterm_in_mid_fill_leaves_nothing_half_written(keeper, db, backlog):
    with keeper.run(db) as daemon:
        daemon.wait_until(lambda: len(unlisted_files(backlog)) > 1)
        assert daemon.stop(signal.SIGTERM) == OK

    assert unlisted_files(backlog) == set()
    assert {file.suffix for file in (backlog.path / "_versions").iterdir()} <= {
        ".manifest",
        ".json",
    }
    backlog.dataset().validate()
    assert set(backlog.dataset().to_table(columns=["c"])["c"].to_pylist()) - {10000} == {None}
    assert "level=ERROR" not in daemon.log


def test_broken_table_is_logged_once_and_recovers(keeper, db):
    keeper.configure("workers: 1\ndefaults: {catch_up: '@every 1s'}")
    broken, healthy = (db.create({"x": [1]}, DOUBLED, name) for name in ("broken", "healthy"))
    manifest = tamper.newest_manifest(broken)
    intact = manifest.read_bytes()
    tamper.damage(manifest, "truncated")
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("table_blocked", table=broken.path) == 1)
        healthy.append({"x": [2]})
        daemon.wait_for_passes(2, state="blocked")
        daemon.wait_until(lambda: healthy.values("c") == [2, 4])
        assert daemon.log.count("level=ERROR") == 1

        manifest.write_bytes(intact)
        daemon.wait_for_log("msg=recovered")
        assert broken.values("c") == [2]
        assert daemon.metric("table_blocked") == 0


def test_failing_pass_is_retried_unprompted_and_logged_once(keeper, db):
    keeper.configure("poll: 1h\ndefaults: {catch_up: 'off'}")
    table = db.create({"x": [1]}, DOUBLED)
    transactions = table.path / "_transactions"
    aside = transactions.rename(table.path / "aside")
    transactions.touch()
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("passes_total", state="error") >= 2)
        transactions.unlink()
        aside.rename(transactions)
        daemon.wait_for_log("msg=recovered")
    assert daemon.log.count("level=ERROR") == 1
    assert table.values("c") == [2]
    assert unlisted_files(table) == set()


def test_failed_rows_are_logged_once(keeper, db):
    keeper.configure("defaults: {settle: 0s, commit_gap: 0s}")
    table = db.create({"x": [0]}, {"c": "10 / x"})
    with keeper.run(db) as daemon:
        for fills in range(1, 4):
            table.append({"x": [5]})
            daemon.wait_for_log("msg=filled", times=fills)
    assert daemon.log.count("rows failed") == 1


def test_unreadable_files_are_explained():
    # Not under tmp_path, which only its owner can enter.
    with tempfile.TemporaryDirectory() as scratch:
        table = Database(Path(scratch, "db")).create({"x": [1]}, DOUBLED)
        binary = shutil.copy(BINARY, scratch)
        # Root reads anything, so it hands all else to another user and runs as that one.
        user = NOBODY if os.geteuid() == 0 else None
        for path in [Path(scratch), *Path(scratch).rglob("*")]:
            os.chown(path, user or -1, -1)
        (data,) = (table.path / "data").iterdir()
        data.chmod(0)

        done = subprocess.run(
            [binary, "once", table, "--state-dir", Path(scratch, "state")],
            user=user,
            cwd=scratch,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    said = done.stdout + done.stderr
    assert done.returncode == FAILED, said
    for words in (data.name, "permission denied", "LanceDB 0.38", "the user that writes the table"):
        assert words in said
