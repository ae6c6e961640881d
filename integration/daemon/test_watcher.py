"""`run` finds tables as they come and go, and nothing that only looks like one."""

import shutil

import lance
import lancedb
import pyarrow as pa
import pytest

from harness.judges import run_under
from harness.tables import Database, Table

DOUBLED = {"c": "x * 2"}
# With no search or catch-up to fall back on, only file events can pass a test.
EVENTS_ONLY = "poll: 1h\ndefaults: {catch_up: 'off', settle: 0s, commit_gap: 0s}\n"
POLLING = "watch: poll\npoll: 20ms\ndefaults: {catch_up: 'off', settle: 0s, commit_gap: 0s}\n"

either_way = pytest.mark.parametrize("config", [EVENTS_ONLY, POLLING], ids=["events", "poll"])


def assert_followed(daemon, table):
    """The second fill cannot come from the pass that a table gets when it is found."""
    for _ in range(2):
        table.append({"x": [7]})
        daemon.wait_until(lambda: table.values("c") == [x * 2 for x in table.values("x")])


@either_way
def test_tables_appear_and_vanish(keeper, db, config):
    keeper.configure(config)
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=watching tables=0")
        stays, goes = (db.create({"x": [1]}, DOUBLED, name) for name in ("stays", "goes"))
        assert_followed(daemon, goes)
        daemon.wait_until(lambda: daemon.metric("oldest_pending_commit_age_seconds") == 0)

        lancedb.connect(db.path).drop_table("goes")

        daemon.wait_until(lambda: daemon.watched() == {"stays"})
        assert_followed(daemon, stays)
    assert not goes.path.exists()
    assert ('msg="polling' in daemon.log) == (config == POLLING)


@either_way
def test_table_dropped_and_made_again(keeper, db, config):
    keeper.configure(config)
    table = db.create({"x": [1]}, {"c": "x + 100"})
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=filled")
        lancedb.connect(db.path).drop_table("t")
        # The same versions, fragment and field ids as before, with another meaning.
        table = db.create({"x": [5]}, DOUBLED)
        daemon.wait_until(lambda: table.values("c") == [10])
        assert_followed(daemon, table)


@either_way
def test_table_renamed_and_replaced_by_a_rename(keeper, db, tmp_path, config):
    keeper.configure(config)
    table = db.create({"x": [1]}, DOUBLED, "old")
    outsider = Database(tmp_path / "outside").create({"x": [4]}, DOUBLED)
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=filled")
        renamed = Table(table.path.rename(db.path / "new.lance"), next_id=1)
        daemon.wait_until(lambda: daemon.watched() == {"new"})
        assert_followed(daemon, renamed)

        renamed.path.rename(tmp_path / "retired")
        assert_followed(daemon, Table(outsider.path.rename(renamed.path), next_id=1))


@pytest.mark.parametrize("path", ["a/b/db", "a/b/db/t.lance", "a/*/db", "*/b/d?/*.lance"])
def test_root_that_does_not_exist_yet_and_goes_again(keeper, tmp_path, path):
    keeper.configure(EVENTS_ONLY)
    with keeper.run(tmp_path / path, "--listen", "0") as daemon:
        daemon.wait_for_log("waiting for a path to appear")
        for _ in range(2):
            table = Database(tmp_path / "a/b/db").create({"x": [1]}, DOUBLED)
            assert_followed(daemon, table)
            daemon.wait_until(lambda: daemon.metric("oldest_pending_commit_age_seconds") == 0)
            shutil.rmtree(tmp_path / "a")
            daemon.wait_until(lambda: daemon.watched() == set())


def test_globs_and_excludes(keeper, tmp_path):
    keeper.configure(f"""{EVENTS_ONLY}
tables:
  - path: {tmp_path}/tenant-*
    exclude: ["tmp_*"]
  - path: {tmp_path}/tenant-1/tmp_wanted.lance
""")
    first = Database(tmp_path / "tenant-1")
    wanted = first.create({"x": [1]}, DOUBLED, "tmp_wanted")
    ignored = [first.create({"x": [1]}, DOUBLED, "tmp_early")]
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_for_log("msg=watching tables=1")
        second = Database(tmp_path / "tenant-2")
        ignored.append(second.create({"x": [1]}, DOUBLED, "tmp_late"))
        ignored.append(Database(tmp_path / "other").create({"x": [1]}, DOUBLED, "unmatched"))
        assert_followed(daemon, second.create({"x": [1]}, DOUBLED, "late"))
        assert_followed(daemon, wanted)
        assert daemon.watched() == {"tmp_wanted", "late"}
    assert [table.values("c") for table in ignored] == [[None]] * 3


# LanceDB 0.42 has no LSM write specs.
WRITE_TO_MEM_WAL = """
import sys, lancedb
from lancedb._lancedb import LsmWriteSpec
table = lancedb.connect(sys.argv[1]).open_table("logged")
rows = table.to_arrow()
table.set_unenforced_primary_key("key")
table.set_lsm_write_spec(LsmWriteSpec.unsharded())
table.merge_insert("key").when_matched_update_all().when_not_matched_insert_all().execute(rows)
table.close_lsm_writers()
"""


def test_branches_and_mem_wal_generations_are_not_tables(keeper, db):
    branched = db.create({"x": [1]}, DOUBLED, "branched")
    branched.dataset().create_branch("trial.lance")
    keyed = pa.schema([pa.field("key", pa.int64(), nullable=False)])
    logged = db.create(pa.table({"key": [1]}, keyed), {}, "logged")
    run_under("lancedb40", WRITE_TO_MEM_WAL, db)
    assert list(branched.path.glob("tree/*/_versions"))
    assert list(logged.path.glob("_mem_wal/*/*_gen_*/_versions"))

    keeper.configure(EVENTS_ONLY)
    every_depth = [db.path.joinpath(*"*" * depth) for depth in range(5)]
    with keeper.run(*every_depth, "--listen", "0") as daemon:
        assert_followed(daemon, branched)
        assert daemon.watched() == {"branched", "logged"}

    branch = lance.dataset(branched.path).checkout_version(("trial.lance", None))
    assert branch.to_table()["c"].to_pylist() == [None]


def test_only_a_manifest_starts_a_pass(keeper, db):
    keeper.configure(EVENTS_ONLY)
    table, marker = (db.create({"x": [1]}, {}, name) for name in ("t", "marker"))
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("passes_total") == 2)
        name = f"{2**64 - 3}.manifest"
        for other in (f"{name}#1", f"{name}-0a1b", ".tmpAb12Cd", f"d{2**63 + 5}.manifest"):
            (table.path / "_versions" / other).touch()
        # Events come in order, so this one's pass follows any that those caused.
        marker.append({"x": [2]})
        daemon.wait_until(lambda: daemon.metric("passes_total") > 2)
        daemon.wait_until(lambda: daemon.metric("oldest_pending_commit_age_seconds") == 0)
        assert daemon.metric("passes_total") == 3


def test_polling_says_why_once(keeper, db):
    keeper.configure(POLLING)
    table = db.create({"x": [1]}, DOUBLED)
    with keeper.run(db) as daemon:
        assert_followed(daemon, table)
    (line,) = (line for line in daemon.log.splitlines() if 'msg="polling' in line)
    assert "watch: poll" in line
    assert "every=20ms" in line
