"""Every command on S3, with real LanceDB writing to the same bucket.

`make test-s3-server` runs these against MinIO as well.
"""

import base64
import json
import signal
import subprocess
from contextlib import closing

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.binary import BINARY, FAILED, LEFT_OVER, OK, PATIENCE_SECONDS, TIMED_OUT, USAGE, Daemon
from harness.bucket import IS_MINIO, Bucket, files_at
from harness.signatures import check_signed
from harness.tables import LAYOUTS
from histories.generate import generate
from histories.place import BucketPlace
from histories.trials import Trials

# MinIO takes several times as long.
HISTORY_SEEDS = (0,) if IS_MINIO else (0, 1)
HISTORY_OPERATIONS = 12 if IS_MINIO else 25

ON_GOFAKES3 = pytest.mark.skipif(IS_MINIO, reason="MinIO cannot play this store")
ON_MINIO = pytest.mark.skipif(not IS_MINIO, reason="run by `make test-s3-server`")


@pytest.fixture
def bucket(keeper):
    with closing(Bucket()) as bucket:
        keeper.environment |= bucket.environment
        yield bucket


class Remote:
    """The table `t` with `doubled = x * 2` declared."""

    def __init__(self, bucket, keeper, prefix="db", x=(1, 2, 3), **options):
        self.bucket, self.database = bucket, f"{bucket.url}/{prefix}"
        self.url = f"{self.database}/t.lance"
        rows = pa.table({"id": range(len(x)), "x": x})
        bucket.connect(self.database, **options).create_table("t", rows)
        keeper.call("declare", self.url, "doubled", "x * 2")

    def open(self):
        return self.bucket.connect(self.database).open_table("t")

    def values(self, column="doubled"):
        return self.open().to_arrow().sort_by("id")[column].to_pylist()

    def check_signed(self, column="doubled"):
        check_signed(self.database, "t", column, self.bucket.options)

    def unused_files(self):
        """Returns our journals, and the data files of ours that the newest version lacks."""
        fragments = self.bucket.dataset(self.url).get_fragments()
        used = {f"data/{file.path}" for each in fragments for file in each.data_files()}
        ours = {n for n in self.bucket.names(self.url) if "-lk" in n or "_lancekeeper" in n}
        return ours - used


def writes(bucket):
    return [each for each in bucket.requests() if not each.startswith(("GET", "HEAD", "LIST"))]


@pytest.mark.parametrize("layout", LAYOUTS[1::2], ids=str)
def test_each_command(bucket, keeper, layout):
    table = Remote(bucket, keeper, **layout.storage_options())
    keeper.call("declare", table.url, "more", "doubled + 1")
    keeper.configure("defaults: {zone_maps: [x]}")
    bucket.requests()
    status = json.loads(keeper.call("status", "--json", table.database).stdout)
    assert [each["state"] for each in status["tables"]] == ["pending"]
    keeper.once("--dry-run", table.database)
    assert not writes(bucket)

    keeper.once(table.database + "/")
    assert table.values("more") == [3, 5, 7]
    table.check_signed("doubled")
    table.check_signed("more")
    assert [i.index_type for i in bucket.dataset(table.url).describe_indices()] == ["ZoneMap"]
    assert not table.unused_files()

    with bucket.files(bucket.url).open_output_stream("new.parquet") as sink:
        pq.write_table(pa.table({"id": [1], "x": [20]}), sink)
    keeper.call("backfill", table.url, f"--from={bucket.url}/new.parquet", "--on=id", "--update")
    keeper.once(f"{bucket.url}/d*/*.lance")
    assert table.values("more") == [3, 41, 7]

    keeper.forget()
    bucket.requests()
    keeper.call("verify", table.url)
    keeper.once(table.url)
    assert not writes(bucket)

    keeper.call("declare", table.url, "more", "doubled + 2", "--replace")
    keeper.call("recompute", table.url, "doubled", "--where", "id = 1")
    bucket.requests()
    keeper.call("wait", table.url, "--timeout", "0", expect=TIMED_OUT)
    assert not writes(bucket)
    with keeper.start("wait", table.url, "--log-level", "debug") as wait:
        wait.wait_for_log("waiting for rows")
        keeper.once(table.url)
        assert wait.process.wait(PATIENCE_SECONDS) == OK
    assert table.values("more") == [4, 42, 8]
    keeper.call("drop", table.url, "more")
    assert "more" not in bucket.dataset(table.url).schema.names

    refused = keeper.call("hold", table.url, "--", "/bin/touch", "ran", expect=FAILED)
    assert "stop the daemon" in refused.stderr
    assert not (keeper.home / "ran").exists()


def test_demo(bucket, keeper):
    keeper.call("demo", f"{bucket.url}/demo")
    orders = bucket.connect(f"{bucket.url}/demo").open_table("orders")
    assert orders.to_arrow().sort_by("id")["total"].to_pylist() == [69, 109.5, 14.25, 210, 78]
    check_signed(f"{bucket.url}/demo", "orders", "total", bucket.options)
    assert "already has" in keeper.call("demo", f"{bucket.url}/demo", expect=USAGE).stderr


@pytest.mark.parametrize("prefix", ["my db/é+ü=1&(x)", "a%20b", "a~b^c|d[0]{1}"])
def test_signatures_hold_the_url_as_lancedb_spells_it(bucket, keeper, prefix):
    table = Remote(bucket, keeper, prefix)
    keeper.once(table.database)
    assert table.values() == [2, 4, 6]
    table.check_signed()


def test_large_columns_and_blobs(bucket, keeper):
    rows, url = 400_000, f"{bucket.url}/db/t.lance"
    texts = pa.array([f"Row {i * 2654435761 % 2**32:x}" for i in range(rows)])
    blobs = [b"a", b"b" * 100_000, b"c" * 6_000_000] + [None] * (rows - 3)
    schema = pa.schema([pa.field("s", pa.string()), lance.blob_field("b")])
    data = pa.table([texts, lance.blob_array(blobs)], schema=schema)
    lance.write_dataset(data, url, data_storage_version="2.2", storage_options=bucket.options)
    keeper.call("declare", url, "digest", "sha256(s)")
    keeper.call("declare", url, "copy", "b")
    bucket.requests()

    keeper.once(url)

    requests = bucket.requests()
    assert any(each.startswith("PUT-UPLOAD") for each in requests)
    assert len(requests) < 80
    dataset = bucket.dataset(url)
    found = dataset.to_table({"got": "digest", "want": "sha256(s)"})
    assert found["got"].equals(found["want"])
    copies = dataset.scanner(["copy"], limit=4, blob_handling="all_binary").to_table()
    assert copies["copy"].to_pylist() == blobs[:4]


def test_the_daemon_follows_a_prefix_through_an_outage(bucket, keeper):
    keeper.configure("poll: 100ms")
    with keeper.run(f"{bucket.url}/db", "--listen=0") as daemon:
        daemon.wait_for_log("waiting for a path to appear")
        table = Remote(bucket, keeper)
        daemon.wait_until(lambda: table.values() == [2, 4, 6])
        bucket.behave(deny="^(LIST db/$|PUT .*-lk)")
        table.open().update(where="id = 0", values={"x": 10})
        daemon.wait_for_log("cannot search a path")
        daemon.wait_for_log("AccessDenied", times=2)
        bucket.behave()
        daemon.wait_until(lambda: table.values() == [20, 4, 6])
        assert daemon.watched() == {"t"}
        daemon.wait_until(lambda: daemon.metric("oldest_pending_commit_age_seconds") == 0)
        bucket.connect(table.database).drop_table("t")
        daemon.wait_for_log("no longer watching")
        assert daemon.stop(signal.SIGTERM) == OK
    assert not bucket.names(table.database)
    secrets = (v for n, v in bucket.environment.items() if "SECRET" in n or "TOKEN" in n)
    assert not any(secret in daemon.log for secret in secrets)


@pytest.mark.parametrize("stall", ["PUT .*manifest", "PUT-UPLOAD"])
def test_staged_files_are_removed_once_their_process_is_dead_and_not_before(bucket, keeper, stall):
    table = Remote(bucket, keeper, x=range(200_000 if "UPLOAD" in stall else 3))
    keeper.call("declare", table.url, "digest", "sha256(cast(x as string))")
    bucket.behave(stall=stall)
    command = [BINARY, "once", table.url]
    with subprocess.Popen(command, env=keeper.environment) as process:
        try:
            (keeper.home / "log").touch()
            Daemon(process, keeper.home / "log").wait_until(lambda: bucket.stalled() > 0)
            process.send_signal(signal.SIGSTOP)
            bucket.behave()
            staged = table.unused_files()
            assert staged
            keeper.once(table.url)
            assert table.unused_files() == staged
        finally:
            process.kill()

    bucket.requests()
    keeper.once(table.url)

    assert any(each.startswith("DELETE-UPLOAD") for each in writes(bucket)) == ("UPLOAD" in stall)
    assert not table.unused_files()
    table.check_signed("digest")


@ON_GOFAKES3
def test_a_store_that_ignores_the_condition_is_read_but_not_written(bucket, keeper):
    table = Remote(bucket, keeper)
    before = bucket.names(table.url)
    bucket.behave(ignore_conditions=True)
    keeper.call("status", table.url)
    (report,) = keeper.once(table.url, expect=LEFT_OVER).tables
    assert "does not honour If-None-Match" in report.reason
    assert bucket.names(table.url) == before


def test_settings(bucket, keeper):
    table = Remote(bucket, keeper)
    assert "does not exist" in keeper.call("once", f"{bucket.url}/typo", expect=FAILED).stdout
    assert "NoSuchBucket" in keeper.call("once", "s3://typo/db", expect=FAILED).stdout
    config = keeper.home / "keys.yaml"
    config.write_text("tables: ['s3://key:hush@bucket/db']")
    for args in (["once", "s3://key:hush@bucket/db"], ["check-config", config]):
        assert "hush" not in keeper.call(*args, expect=USAGE).stderr

    del keeper.environment["AWS_ALLOW_HTTP"]
    assert "AWS_ALLOW_HTTP" in keeper.call("once", table.url, expect=LEFT_OVER).stdout

    (keeper.home / ".aws").mkdir()
    (keeper.home / ".aws/config").write_text(
        f"[profile mine]\nendpoint_url = {bucket.environment['AWS_ENDPOINT']}\n"
        f"aws_access_key_id = {bucket.environment['AWS_ACCESS_KEY_ID']}\n"
        f"aws_secret_access_key = {bucket.environment['AWS_SECRET_ACCESS_KEY']}\n"
    )
    keeper.environment = {k: v for k, v in keeper.environment.items() if not k.startswith("AWS")}
    keeper.environment |= {"AWS_PROFILE": "mine", "AWS_ALLOW_HTTP": "true"}
    keeper.environment |= {"AWS_EC2_METADATA_DISABLED": "true"}
    keeper.once(table.url)
    assert table.values() == [2, 4, 6]


@ON_GOFAKES3
def test_the_hint_follows_our_commits_on_a_directory_bucket(bucket, keeper):
    bucket.url = bucket.directory_url
    # Lance asks AWS itself for a session, whatever the endpoint, unless it signs nothing.
    bucket.options["aws_skip_signature"] = "true"
    table = Remote(bucket, keeper)
    files = files_at(f"{table.url}/_versions", bucket.environment)

    def check_hint():
        with files.open_input_stream("latest_version_hint.json") as hint:
            version = json.loads(hint.read())["version"]
        assert version == max(each["version"] for each in table.open().list_versions())

    check_hint()
    table.open().add(pa.table({"id": [3], "x": [4]}))
    keeper.configure("defaults: {zone_maps: [x]}")
    assert keeper.once(table.url).table().commits >= 2
    check_hint()
    assert table.values() == [2, 4, 6, 8]


@ON_MINIO
def test_a_bucket_with_object_lock(bucket, keeper):
    bucket.url = bucket.locked_url
    table = Remote(bucket, keeper)
    keeper.once(table.url)
    assert table.values() == [2, 4, 6]
    assert not table.unused_files()


@ON_MINIO
def test_lance_and_we_read_each_other_under_a_customer_key(bucket, keeper):
    key = base64.b64encode(bytes(range(32))).decode()
    settings = {"AWS_SERVER_SIDE_ENCRYPTION": "sse-c", "AWS_SSE_CUSTOMER_KEY_BASE64": key}
    keeper.environment |= settings
    bucket.options |= {name.lower(): value for name, value in settings.items()}
    table = Remote(bucket, keeper)
    keeper.once(table.url)
    assert table.values() == [2, 4, 6]

    del keeper.environment["AWS_SERVER_SIDE_ENCRYPTION"]
    assert "Encryption" in keeper.call("once", table.url, expect=FAILED).stdout


def test_random_histories(bucket, tmp_path):
    with closing(Trials(tmp_path, lambda home: BucketPlace.of(bucket, home.name))) as trials:
        for seed in HISTORY_SEEDS:
            history = generate(seed, HISTORY_OPERATIONS)
            if violation := trials.run(history):
                pytest.fail(trials.explain(history, violation, seconds=30), pytrace=False)
        assert trials.tally["commits of ours"]
