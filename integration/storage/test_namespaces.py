"""Tables in namespaces are found and named, and no table of a database is passed over unsaid."""

import shutil
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import lance
import lancedb
import pyarrow as pa
import pytest
from lance.namespace import DirectoryNamespace
from lance_namespace import (
    DeclareTableRequest,
    DeregisterTableRequest,
    RegisterTableRequest,
    RenameTableRequest,
)

from harness.binary import FAILED, LEFT_OVER
from harness.bucket import Bucket
from harness.report import parse_report
from harness.tables import Table

ROWS = pa.table({"id": [0, 1], "x": [1, 2]})
FILLED, UNFILLED = [2, 4], [None, None]
# With no search or catch-up to fall back on, only file events can pass a test.
EVENTS_ONLY = "poll: 1h\ndefaults: {catch_up: 'off', settle: 0s, commit_gap: 0s}\n"
POLLING = "watch: poll\npoll: 20ms\ndefaults: {catch_up: 'off', settle: 0s, commit_gap: 0s}\n"


class Spaces:
    """A database whose tables are given as "prod/docs", and have `c = x * 2` declared."""

    def __init__(self, keeper, path):
        self.keeper, self.path = keeper, path
        self.catalog = Table(path / "__manifest")
        self._namespaces = set()

    def client(self):
        return DirectoryNamespace(root=str(self.path))

    def create(self, name, connection=None):
        if connection is None:
            connection = lancedb.connect(self.path)
        *namespace, last = name.split("/")
        for level in (namespace[: i + 1] for i in range(len(namespace))):
            if tuple(level) not in self._namespaces:
                connection.create_namespace(level)
                self._namespaces.add(tuple(level))
        uri = connection.create_table(last, ROWS, namespace_path=namespace).uri
        return self.declare(unquote(uri.removeprefix("file://")))

    def declare(self, folder):
        self.keeper.call("declare", folder, "c", "x * 2")
        return Table(Path(folder))

    def open(self, name):
        *namespace, last = name.split("/")
        return lancedb.connect(self.path).open_table(last, namespace_path=namespace)

    def values(self, name):
        return self.open(name).to_arrow().sort_by("id")["c"].to_pylist()

    def register(self, name, folder):
        self.client().register_table(RegisterTableRequest(id=name.split("/"), location=folder))

    def deregister(self, name):
        self.client().deregister_table(DeregisterTableRequest(id=name.split("/")))

    def add_row(self, object_id, object_type, location=None):
        """Writes to the catalog what today's Lance would not."""
        row = {"object_id": object_id, "object_type": object_type, "location": location}
        catalog = self.catalog.dataset()
        catalog.insert(pa.Table.from_pylist([row], catalog.schema))


@pytest.fixture
def spaces(keeper, db):
    return Spaces(keeper, db.path)


def stored(table):
    return table.dataset().to_table()["c"].to_pylist()


def names(report):
    return sorted("/".join([*table.namespace, table.name]) for table in report.tables)


def passed_over(report):
    return {Path(each.table).name: each.reason for each in report.passed_over}


@pytest.mark.every_judge
def test_each_command_finds_and_names_them(keeper, db, spaces):
    wanted = ["prod/__manifest", "prod/docs", "prod/eu/docs", "prod/x.lance"]
    folders = [spaces.create(name).path for name in wanted]
    top = spaces.create("top")

    with spaces.catalog.untouched():
        status = keeper.call("status", db).stdout
        report = keeper.once(db)
        verified = parse_report(keeper.call("verify", "--json", db).stdout)

    for name, folder in zip(wanted, folders, strict=True):
        assert f"{name} ({folder}): version 2\n" in status
    assert f"\n{top.path}: version 2\n" in status
    assert names(report) == names(verified) == ["", *wanted]
    assert {Path(table.table) for table in report.tables} == {*folders, top.path}
    assert not report.passed_over
    assert [spaces.values(name) for name in [*wanted, "top"]] == [FILLED] * 5


def test_hold_locks_them(keeper, db, spaces):
    table = spaces.create("prod/docs")
    lock = (
        "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    )
    held = keeper.call("hold", db, "--", sys.executable, "-c", lock, table, expect=FAILED)
    assert "BlockingIOError" in held.stderr


@pytest.mark.parametrize("name", ["é ü", "a$b", "100%24", "a/b", "[w]*", "#?"])
def test_odd_names(keeper, db, spaces, name):
    spaces.create("prod/docs")
    where = {"namespace_client": spaces.client(), "table_id": ["prod", name]}
    lance.write_dataset(ROWS, **where)
    keeper.call("declare", db.path / "prod" / name, "c", "x * 2")

    report = keeper.once(db)

    assert {(*table.namespace, table.name) for table in report.tables} == {
        ("prod", "docs"),
        ("prod", name),
    }
    assert lance.dataset(**where).to_table()["c"].to_pylist() == FILLED


def test_name_stands_for_its_folder_on_the_command_line(keeper, db, spaces, tmp_path):
    spaces.create("prod/eu/docs")
    spaces.create("prod/other")
    path, source = db.path / "prod/eu/docs", tmp_path / "notes.csv"
    source.write_text("id,note\n0,a\n1,b\n")

    keeper.call("declare", path, "d", "c + 1")
    keeper.call("backfill", path, "--from", source, "--on", "id")
    assert names(keeper.once(path)) == ["prod/eu/docs"]

    rows = spaces.open("prod/eu/docs").to_arrow()
    assert rows.select(["d", "note"]).to_pydict() == {"d": [3, 5], "note": ["a", "b"]}
    assert spaces.values("prod/other") == UNFILLED
    keeper.once(db.path / "prod/eu/misspelt", expect=FAILED)


def test_renamed_registered_and_hashed_tables(keeper, db, spaces):
    spaces.create("prod/old")
    spaces.client().rename_table(RenameTableRequest(id=["prod", "old"], new_table_name="new"))
    deep = spaces.declare(lance.write_dataset(ROWS, db.path / "imports/2026/t").uri)
    spaces.register("prod/deep", "imports/2026/t")
    spaces.register("prod/same", "./imports/2026/t/")
    hashing = lancedb.connect_namespace(
        "dir", {"root": str(db.path), "dir_listing_enabled": "false"}
    )
    hashed = spaces.create("hashed", hashing)
    assert hashed.path.suffix != ".lance"

    report = keeper.once(db)

    assert names(report) == ["hashed", "prod/deep", "prod/new"]
    assert [spaces.values("prod/new"), stored(deep), stored(hashed)] == [FILLED] * 3


def test_what_gets_no_pass_is_named(keeper, db, spaces, tmp_path):
    kept, gone = spaces.create("prod/kept"), spaces.create("prod/gone")
    spaces.deregister("prod/gone")
    spaces.create("prod/dropped")
    lancedb.connect(db.path).drop_table("dropped", namespace_path=["prod"])
    spaces.client().declare_table(DeclareTableRequest(id=["prod", "unborn"]))
    (unborn,) = db.path.glob("*unborn")
    spaces.register("prod/missing", "nowhere")
    backup = Table(shutil.copytree(kept, db.path / "backup"))
    outside = Table(shutil.copytree(kept, tmp_path / "outside"))
    spaces.add_row("prod$escape", "table", "../outside")
    (db.path / "notes").mkdir()

    with gone.untouched(), backup.untouched(), outside.untouched():
        report = keeper.once(db)

    assert names(report) == ["prod/kept"]
    reasons = passed_over(report)
    assert set(reasons) == {gone.path.name, "backup", unborn.name, "nowhere", "escape"}
    assert "no namespace lists it" in reasons["backup"]
    assert "prod/unborn, but it has no version" in reasons[unborn.name]
    assert "../outside" in reasons["escape"]
    assert f"{backup.path}: passed over: " in keeper.call("status", db).stdout
    assert "passing over a table" in keeper.call("hold", db, "--", "/bin/true").stderr

    keeper.configure(f"tables: [{{path: {db.path}, exclude: [gone]}}, {{path: {backup.path}}}]")
    assert set(passed_over(keeper.once())) == {unborn.name, "nowhere", "escape"}
    assert stored(backup) == FILLED


def test_deleted_rows_of_the_catalog_list_nothing(keeper, db, spaces):
    spaces.create("prod/kept")
    gone = spaces.create("prod/gone")
    spaces.catalog.dataset().delete("object_id = 'prod$gone'")
    assert set(passed_over(keeper.once(db))) == {gone.path.name}


def test_config_entries(keeper, db, spaces):
    for name in ("prod/docs", "prod/logs", "prod/tmp_1", "test/docs"):
        spaces.create(name)
    keeper.configure(f"""
tables:
  - path: {db.path}
    exclude: ["tmp_*", "{db.path}/test/*"]
    zone_maps: [x]
  - path: {db.path}/*_prod$$docs
    zone_maps: [id]
""")
    report = keeper.once()
    indexed = {t.name: [index.column for index in t.indexes.values()] for t in report.tables}
    assert names(report) == ["prod/docs", "prod/logs"]
    assert indexed == {"docs": ["id"], "logs": ["x"]}


def assert_every_write_is_refused(keeper, table, path, reason):
    source = keeper.home / "notes.csv"
    source.write_text("id,note\n0,a\n")
    with table.untouched():
        for command in (
            ("once", path),
            ("status", path),
            ("declare", path, "d", "1"),
            ("backfill", path, "--from", source, "--on", "id"),
        ):
            refused = keeper.call(*command, expect=LEFT_OVER)
            assert reason in refused.stdout + refused.stderr
        with keeper.run(path) as daemon:
            daemon.wait_for_log(reason)


def test_catalog_is_left_alone(keeper, db, spaces, tmp_path):
    spaces.create("prod/docs")
    keeper.configure("defaults: {zone_maps: [object_id]}")
    link = tmp_path / "link.lance"
    link.symlink_to(spaces.catalog)
    for path in (spaces.catalog, link):
        assert_every_write_is_refused(keeper, spaces.catalog, path, "is the catalog")
    with spaces.catalog.untouched():
        keeper.configure("defaults: {zone_maps: [x]}")
        assert names(keeper.once(db.path / "*")) == ["prod/docs"]


@pytest.mark.parametrize(
    "sign", ["table_version_storage_enabled", "table_version_management", "row"]
)
def test_versions_in_the_catalog_are_refused(keeper, db, spaces, tmp_path, sign):
    table, top = spaces.create("prod/docs"), spaces.create("top")
    deep = Table(shutil.copytree(table, db.path / "imports/t"))
    spaces.register("prod/deep", "imports/t")
    if sign == "row":
        spaces.add_row("prod$docs$00000000000000000002", "table_version")
    else:
        spaces.catalog.dataset().update_metadata({sign: "true"})
    link = tmp_path / "link.lance"
    link.symlink_to(table)

    reason = "the namespace manages its versions"
    for each, path in ((table, table), (table, link), (top, top), (deep, deep)):
        assert_every_write_is_refused(keeper, each, path, reason)
    assert [reason in each.reason for each in keeper.once(db, expect=LEFT_OVER).tables] == [
        True
    ] * 3


def test_version_tracking_keeps_versions_in_the_table_and_sees_ours(keeper, db, spaces):
    """This setting of a client leaves no trace on the disk, so it must be safe."""
    tracking = {"root": str(db.path), "table_version_tracking_enabled": "true"}
    connection = lancedb.connect_namespace("dir", tracking)
    spaces.create("prod/docs", connection)
    handle = connection.open_table("docs", namespace_path=["prod"])
    for row in (2, 3):
        keeper.once(db)
        handle.add([{"id": row, "x": row + 1}])
    keeper.once(db)

    rows = connection.open_table("docs", namespace_path=["prod"]).to_arrow().sort_by("id")
    assert rows["c"].to_pylist() == [2, 4, 6, 8]


@pytest.mark.parametrize("fault", ["flag", "truncated", "missing"])
def test_unreadable_catalog_stops_only_its_own_tables(keeper, db, spaces, fault):
    table, top = spaces.create("prod/docs"), spaces.create("top")
    if fault == "flag":
        flags = {"lance.namespace.manifest.reader_feature_flags": "2"}
        spaces.catalog.dataset().update_metadata(flags)
    for file in spaces.catalog.path.glob("data/*"):
        if fault == "truncated":
            file.write_bytes(file.read_bytes()[:40])
        elif fault == "missing":
            file.unlink()

    assert_every_write_is_refused(keeper, table, table, "cannot read the catalog")
    assert "cannot read the catalog" in keeper.once(db, expect=LEFT_OVER).table("db").reason
    assert stored(top) == FILLED


@pytest.mark.parametrize("config", [EVENTS_ONLY, POLLING], ids=["events", "poll"])
def test_run_follows_the_catalog(keeper, db, spaces, config):
    def assert_followed(name):
        for _ in range(2):
            spaces.open(name).add([{"id": 9, "x": 7}])
            daemon.wait_until(lambda: None not in spaces.values(name))

    keeper.configure(config)
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_for_log("msg=watching tables=0")
        first = spaces.create("prod/eu/docs")
        assert_followed("prod/eu/docs")
        daemon.wait_for_log("name=prod/eu/docs")

        # Nothing but the catalog changes.
        spaces.deregister("prod/eu/docs")
        daemon.wait_until(lambda: daemon.watched() == set())
        daemon.wait_for_log(f'msg="passing over a table" table={first.path}')
        shutil.copytree(first, db.path / "imports/t")
        spaces.register("prod/deep", "imports/t")
        assert_followed("prod/deep")
        spaces.deregister("prod/deep")
        daemon.wait_until(lambda: daemon.watched() == set())

        again = spaces.create("prod/eu/docs")
        assert_followed("prod/eu/docs")
        assert daemon.watched() == {again.path.name}
    assert "cannot" not in daemon.log


def test_on_s3(keeper):
    with closing(Bucket()) as bucket:
        keeper.environment |= bucket.environment
        database = f"{bucket.url}/db"
        connection = bucket.connect(database)
        connection.create_namespace(["prod"])
        options = {f"storage.{key}": value for key, value in bucket.options.items()}
        client = DirectoryNamespace(root=database, **options)

        def where(name):
            return {
                "namespace_client": client,
                "table_id": ["prod", name],
                "storage_options": bucket.options,
            }

        def create(name):
            lance.write_dataset(ROWS, **where(name))
            status = parse_report(keeper.call("status", "--json", database).stdout)
            (folder,) = (table.table for table in status.tables if table.name == name)
            keeper.call("declare", folder, "c", "x * 2")

        def is_filled(name):
            return lance.dataset(**where(name)).to_table()["c"].to_pylist() == FILLED

        lance.write_dataset(ROWS, f"{database}/backup", storage_options=bucket.options)
        for name in ("docs", "a$b é"):
            create(name)
        report = keeper.once(database)
        assert is_filled("docs")
        assert is_filled("a$b é")
        assert set(passed_over(report)) == {"backup"}
        assert names(keeper.once(f"{database}/*")) == ["", *names(report)]

        keeper.configure("poll: 50ms")
        with keeper.run(database) as daemon:
            daemon.wait_for_log('msg="passing over a table" table=s3://bucket/db/backup')
            create("later")
            daemon.wait_until(lambda: is_filled("later"))

        catalog = bucket.dataset(f"{database}/__manifest")
        catalog.update_metadata({"table_version_management": "true"})
        refused = keeper.once(database, expect=LEFT_OVER)
        assert ["manages its versions" in table.reason for table in refused.tables] == [True] * 3
