"""The package takes what users hold: paths, connections, tables and datasets, also on S3."""

import asyncio
import os
import socket
from contextlib import closing
from pathlib import Path

import lance
import lancedb
import pytest
from lance.namespace import DirectoryNamespace

import lancekeeper
from harness.bucket import Bucket
from harness.package import values

ROWS = [{"id": 1, "x": 2}]


@pytest.mark.every_judge
def test_every_kind_of_target_names_the_same_table(connection):
    connection.create_namespace(["prod"])
    table = connection.create_table("t", ROWS, namespace_path=["prod"])
    (folder,) = Path("db").absolute().glob("*_prod$t")
    root = {"root": str(folder.parent)}
    spaces = lancedb.connect_namespace("dir", root)

    async def connect():
        connection = await lancedb.connect_async("./db")
        table = await connection.open_table("t", namespace_path=["prod"])
        return connection, table, lancedb.connect_namespace_async("dir", root)

    tables = [
        table,
        spaces.open_table("t", namespace_path=["prod"]),
        lance.dataset(folder),
        lance.dataset(namespace_client=DirectoryNamespace(**root), table_id=["prod", "t"]),
    ]
    for target in ["db", "db/prod/t", folder, connection, spaces, *tables, *asyncio.run(connect())]:
        assert [each.table for each in lancekeeper.status(target).tables] == [str(folder)]
    lancekeeper.declare(table, doubled="x * 2")
    for handle in tables:
        lancekeeper.refresh(handle)
        assert values(handle, "doubled") == [4]


def test_what_is_no_table_of_ours_is_refused(orders):
    with pytest.raises(lancekeeper.UsageError, match="int is no table"):
        lancekeeper.status(7)
    with pytest.raises(lancekeeper.UsageError, match="on the branch 'trial'"):
        lancekeeper.declare(orders.branches.create("trial"), total="price")
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"http://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(lancekeeper.UsageError, match="a server may manage"):
            lancekeeper.status(lancedb.connect_namespace("rest", {"uri": uri}))


@pytest.fixture
def bucket(monkeypatch):
    with closing(Bucket()) as bucket:
        # Should the options get lost, the binary refuses this plain HTTP and goes nowhere else.
        monkeypatch.setenv("AWS_ENDPOINT", bucket.environment["AWS_ENDPOINT"])
        yield bucket


def test_s3_settings_come_from_the_handle_or_from_storage_options(bucket):
    url = f"{bucket.url}/db"
    connection = bucket.connect(url)
    table = connection.create_table("t", ROWS)
    lancekeeper.declare(table, doubled="x * 2")
    dataset = bucket.dataset(f"{url}/t.lance")
    lancekeeper.refresh(dataset)
    assert values(dataset, "doubled") == [4]

    short = {key.removeprefix("aws_"): value for key, value in bucket.options.items()}
    assert lancekeeper.status(url, storage_options=short).column("doubled").state == "current"

    connection.create_namespace(["prod"])
    spaced = connection.create_table("n", ROWS, namespace_path=["prod"])
    lancekeeper.declare(spaced, doubled="x * 2")

    secret = bucket.environment["AWS_SECRET_ACCESS_KEY"]
    with lancekeeper.start(connection) as daemon:
        assert secret not in Path(f"/proc/{daemon.pid}/cmdline").read_text()
        assert secret in Path(f"/proc/{daemon.pid}/environ").read_text()
        lancekeeper.wait(spaced)
    assert values(spaced, "doubled") == [4]
    assert "AWS_SECRET_ACCESS_KEY" not in os.environ


def test_a_url_with_keys_is_refused_and_not_repeated(bucket):
    with pytest.raises(lancekeeper.UsageError, match="as storage_options") as raised:
        lancekeeper.status("s3://key:dummy@bucket/db", storage_options=bucket.options)
    assert "dummy" not in str(raised.value)
