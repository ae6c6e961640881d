"""Whoever can write a table chooses its names and values. They must stay text in all we print."""

import json
import os
import signal

import pytest

from harness.binary import LEFT_OVER, USAGE

# Escape sequences in 7 and 8 bits, a bell, DEL, a change of direction, a hidden tag, a forged line.
HOSTILE = "\x1b]0;a\x07\x1b[2J\x9b2J\x7f\u202e\U000e0041\t\r\nforged"
COLUMN, BLOCKED = f"c{HOSTILE}", f"b{HOSTILE}"


def assert_text(*outputs):
    for output in outputs:
        for line in output.split("\n"):
            assert line.isprintable(), line
            assert not line.startswith("forged")


@pytest.fixture
def hostile(db):
    """A database whose table has a failed row, a blocked column and an index."""
    table = db.create({"s": ["1", HOSTILE]}, {COLUMN: "cast(s as int)", BLOCKED: "s"})
    dataset = table.dataset()
    dataset.create_scalar_index("s", "ZONEMAP", name=f"i{HOSTILE}")
    dataset.update_field_metadata({f"`{BLOCKED}`": {"computed_column.kind": HOSTILE}})
    table.path.rename(db.path / os.fsdecode(f"t{HOSTILE}".encode() + b"\xff.lance"))
    return db


def test_commands(keeper, hostile):
    (table,) = hostile.path.glob("*.lance")
    for command in (["once", "--dry-run"], ["once"], ["status"], ["verify"]):
        for flags in ([], ["--json", "--log-format", "json"]):
            args = (command[0], hostile, *command[1:], *flags, "--log-level", "debug")
            done = keeper.call(*args, expect=LEFT_OVER)
            assert_text(done.stdout, done.stderr)
            assert "forged" in done.stdout
        (report,) = json.loads(done.stdout)["tables"]
        assert {column["name"] for column in report["columns"]} == {COLUMN, BLOCKED}

    done = keeper.call("declare", table, COLUMN, "s", expect=USAGE)
    assert_text(done.stderr)
    assert done.stderr.count("\n") == 1


def test_metrics_and_text_logs(keeper, hostile):
    with keeper.run(hostile, "--listen", "0", "--log-level", "debug") as daemon:
        daemon.wait_until(lambda: daemon.metric("column_blocked") == 1)
        daemon.wait_for_log("column is blocked")
        status, metrics = daemon.get("/metrics")
        daemon.stop(signal.SIGTERM)
    assert status == 200
    assert_text(metrics, daemon.log)
    assert "forged" in metrics
    assert "forged" in daemon.log


def test_json_logs_keep_the_name(keeper, hostile):
    with keeper.run(hostile, "--log-format", "json") as daemon:
        daemon.wait_for_log("column is blocked")
        daemon.stop(signal.SIGTERM)
    assert_text(daemon.log)
    assert BLOCKED in {json.loads(line).get("column") for line in daemon.log.splitlines()}
