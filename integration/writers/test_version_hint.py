"""A writer that trusts a stale version hint commits below the head, and its write is lost."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.binary import BINARY, FAILED, OK

NOBODY = 65534


def hint_file(table):
    return table.path / "_versions" / "latest_version_hint.json"


def hinted(table):
    return json.loads(hint_file(table).read_text())["version"]


def clean_up(table):
    table.dataset().cleanup_old_versions(older_than=timedelta(0))


@pytest.mark.every_judge
def test_a_long_lived_handle_appends_after_our_commits_and_a_cleanup(keeper, any_db):
    table = any_db.create({"x": [1]}, {"c": "x * 2"})
    application = table.open()
    keeper.configure("defaults: {on_input_change: recompute}")
    assert keeper.once(table).table().commits == 2
    clean_up(table)

    application.add([{"id": 1, "x": 2}])

    assert table.values("x") == [1, 2]


@pytest.mark.parametrize(
    ("write", "left"),
    [
        (lambda handle: handle.update("id = 0", {"x": 10}), [10, 2]),
        (lambda handle: handle.delete("id = 0"), [2]),
    ],
    ids=["update", "delete"],
)
def test_a_long_lived_handle_changes_rows(keeper, db, write, left):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    application = table.open()
    keeper.once(table)
    clean_up(table)

    write(application)

    assert table.values("x") == left


def test_every_kind_of_commit_moves_the_hint(keeper, db, tmp_path):
    table = db.create({"x": [1], "text": ["a"]}, {})
    pq.write_table(pa.table({"id": [0], "y": [5]}), tmp_path / "source.parquet")
    zone_maps = tmp_path / "zone-maps.yaml"
    zone_maps.write_text("defaults: {zone_maps: [x]}")
    function = tmp_path / "function.yaml"
    (tmp_path / "code.py").write_text("def same(text):\n    return text\n")
    definition = {"python": "code.py:same", "inputs": ["text"], "type": "string"}
    columns = {"same": {"function": definition | {"interpreter": sys.executable}}}
    function.write_text(json.dumps({"tables": [{"path": str(table.path), "columns": columns}]}))

    for command in [
        ("declare", table, "c", "x * 2"),
        ("once", table),
        ("backfill", table, "--from", tmp_path / "source.parquet", "--on", "id"),
        ("once", table, "--config", zone_maps),
        ("once", "--config", function),
    ]:
        before = table.version
        keeper.call(*command)
        assert before < table.version == hinted(table), command


@pytest.mark.parametrize("stale", ['{"version":2}', "", "{"])
def test_a_stale_hint_is_repaired_without_a_commit(keeper, db, stale):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    application = table.open()
    keeper.once(table)
    hint_file(table).write_text(stale)
    with table.untouched():
        keeper.call("status", table)
        keeper.call("once", "--dry-run", table)

    assert keeper.once(table).table().commits == 0

    assert hinted(table) == table.version
    clean_up(table)
    application.add([{"id": 1, "x": 2}])
    assert table.values("x") == [1, 2]


def test_the_daemon_repairs_a_hint_that_a_slow_writer_leaves(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    late = hint_file(table).with_name(".tmp-late")
    shutil.copy(hint_file(table), late)
    keeper.configure("defaults: {catch_up: 'off'}")
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=filled")
        daemon.wait_until(lambda: daemon.metric("oldest_pending_commit_age_seconds") == 0)
        late.rename(hint_file(table))
        daemon.wait_until(lambda: has_current_hint(table))


def has_current_hint(table):
    with suppress(FileNotFoundError, json.JSONDecodeError):
        return hinted(table) == table.version
    return False


@pytest.fixture
def as_nobody(db):
    """Returns a table whose hint only its writer can read, and `once` as another user."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        table = db.create({"x": [1]}, {"c": "x * 2"})
        table.path = shutil.copytree(table.path, home / "t.lance")
        for path in [home, *home.rglob("*")]:
            path.chmod(0o777 if path.is_dir() else 0o644)
        hint_file(table).chmod(0o600)
        command = [shutil.copy(BINARY, home), "once", "--state-dir", home / "state", table]
        yield table, lambda: subprocess.run(command, user=NOBODY, capture_output=True, text=True)


def test_the_hint_of_another_user_is_replaced(as_nobody):
    table, once = as_nobody
    assert once().returncode == OK
    assert (table.values("c"), hinted(table)) == ([2], table.version)


def test_no_commit_is_made_past_a_hint_that_we_cannot_remove(as_nobody):
    table, once = as_nobody
    (table.path / "_versions").chmod(0o1777)
    before = table.version

    done = once()

    assert (done.returncode, table.version) == (FAILED, before)
    assert "version hint" in done.stdout + done.stderr


def test_no_hint_is_left_that_other_users_could_not_replace(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    (table.path / "_versions").chmod(0o1777)
    keeper.once(table)
    assert not hint_file(table).exists()
