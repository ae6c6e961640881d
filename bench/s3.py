"""Times each filler on a table in gofakes3 that delays every request, and counts the requests."""

import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import lance
import pyarrow as pa

from bench.daemon import running_daemon
from bench.fillers import BINARY, measure
from bench.tables import SCHEMA, random_batches
from bench.workloads import APPENDED_ROWS, DOUBLED, FIVE_COLUMNS, FRAGMENTS, WORKLOADS
from harness.bucket import Bucket

KINDS = ("LIST", "GET", "HEAD", "PUT", "POST", "DELETE")
# Two minutes of polls, so that what the daemon does once a minute counts too.
STREAM = 24
STAGES = ("Full fill", f"After appending {APPENDED_ROWS:,} rows", "Nothing to do")


@dataclass(frozen=True)
class Pass:
    seconds: float
    requests: Counter[str]


def report_s3(scratch: Path, fragment_rows: int, runs: int, delay_ms: int) -> None:
    rows = pa.Table.from_batches(random_batches(FRAGMENTS * fragment_rows, SCHEMA.names))
    with closing(Bucket()) as bucket:
        race = Race(bucket, scratch, rows, fragment_rows, delay_ms)
        results = {name: [race.run(w) for _ in range(runs)] for name, w in WORKLOADS.items()}
    print(
        f"S3 with {delay_ms} ms added to each request: "
        f"{FRAGMENTS} fragments of {fragment_rows:,} rows, median of {runs} runs"
    )
    for at, stage in enumerate(STAGES):
        print(f"\n{stage:<28}{'lancekeeper':>14}{'LanceDB':>14}{'speed-up':>10}{'requests':>12}")
        speed_ups = []
        for name, races in results.items():
            ours, theirs = (median([each[side][at] for each in races]) for side in (0, 1))
            speed_ups.append(theirs.seconds / ours.seconds)
            times = f"{1000 * ours.seconds:>11.0f} ms{1000 * theirs.seconds:>11.0f} ms"
            counts = f"{ours.requests.total()} / {theirs.requests.total()}"
            kinds = ", ".join(f"{ours.requests[k]} {k}" for k in KINDS if ours.requests[k])
            print(f"{name:<28}{times}{speed_ups[-1]:>9.2f}x{counts:>12}  (ours: {kinds})")
        print(f"{'geometric mean':<56}{statistics.geometric_mean(speed_ups):>9.2f}x")


def report_s3_daemon(scratch: Path, fragment_rows: int) -> None:
    """Counts the requests of a daemon that watches a database with one table."""
    rows = pa.Table.from_batches(random_batches(APPENDED_ROWS, SCHEMA.names))
    poll_ms = max(100, min(5000, fragment_rows // 200))
    print(f"Requests of the daemon on S3: {STREAM} appends, one for each poll of {poll_ms} ms")
    for name, computed in {"x * 2": DOUBLED, "five columns": FIVE_COLUMNS}.items():
        with closing(Bucket()) as bucket:
            database, last = f"{bucket.url}/db", list(computed)[-1]
            table = bucket.connect(database).create_table("t", rows)
            for column, expression in computed.items():
                table.add_columns(computed={column: expression})
            ours: list[str] = []
            with running_daemon(scratch, database, f"poll: {poll_ms}ms", bucket.environment) as run:
                run.wait_for_fills(last, 1)
                bucket.requests()
                for appends in range(1, STREAM + 1):
                    time.sleep(poll_ms / 2000)
                    ours += bucket.requests()
                    table.add(rows)
                    bucket.requests()  # LanceDB's, between two polls
                    run.wait_for_fills(last, 1 + appends)
            ours += bucket.requests()
            # A poll lists the database and the table.
            each = (len(ours) - 2 * ours.count("LIST db/")) / STREAM
            print(f"{name + ', an append':<28}{each:>8.1f} besides the polls")
            if computed is DOUBLED:
                report_idle_minute(scratch, bucket, database)


def report_idle_minute(scratch: Path, bucket: Bucket, database: str) -> None:
    """Polls faster than by default, and scales the counts to 12 polls."""
    seen: list[str] = []

    def has_polled_enough() -> bool:
        seen.extend(bucket.requests())
        return seen.count("LIST db/") > 130

    with running_daemon(scratch, database, "poll: 100ms", bucket.environment) as daemon:
        bucket.requests()
        daemon.wait_until(has_polled_enough)
    polls = [at for at, request in enumerate(seen) if request == "LIST db/"]
    kinds = Counter(request.split()[0] for request in seen[polls[10] : polls[130]])
    counts = ", ".join(f"{kinds[kind] / 10:.1f} of {kind}" for kind in KINDS if kinds[kind])
    print(f"{'an idle minute':<28}{kinds.total() / 10:>8.1f}: {counts}")


def median(passes: list[Pass]) -> Pass:
    return sorted(passes, key=lambda each: each.seconds)[len(passes) // 2]


class Race:
    """Each filler has its own table, which goes back to its first version before each run."""

    def __init__(
        self, bucket: Bucket, scratch: Path, rows: pa.Table, fragment_rows: int, delay_ms: int
    ) -> None:
        self.bucket, self.scratch, self.delay_ms = bucket, scratch, delay_ms
        self.database = f"{bucket.url}/db"
        for name in ("ours", "theirs"):
            lance.write_dataset(
                rows,
                self.url(name),
                max_rows_per_file=fragment_rows,
                data_storage_version="2.2",
                storage_options=bucket.options,
            )
        self.first_files = bucket.names(self.database)

    def url(self, name: str) -> str:
        return f"{self.database}/{name}.lance"

    def run(self, computed: Mapping[str, str]) -> tuple[list[Pass], list[Pass]]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as state:
            command = (BINARY, "once", self.url("ours"), "--state-dir", state)
            environment = self.bucket.environment
            ours = self.stages("ours", computed, lambda: measure(*command, env=environment).seconds)
        theirs = self.stages("theirs", computed, lambda: self.refresh(computed))
        got, want = (
            self.bucket.dataset(self.url(name)).to_table(columns=list(computed))
            for name in ("ours", "theirs")
        )
        if not got.equals(want):
            raise RuntimeError(f"the fillers differ on {computed}")
        files = self.bucket.files(self.database)
        for name in self.bucket.names(self.database) - self.first_files:
            files.delete_file(name)
        return ours, theirs

    def refresh(self, computed: Mapping[str, str]) -> float:
        """Times `refresh_column` alone, on a table that is already open."""
        handle = self.bucket.connect(self.database).open_table("theirs")
        self.bucket.requests()
        start = time.perf_counter()
        for column in computed:
            handle.refresh_column(column)
        return time.perf_counter() - start

    def stages(
        self, name: str, computed: Mapping[str, str], fill: Callable[[], float]
    ) -> list[Pass]:
        def timed() -> Pass:
            self.bucket.behave(delay_ms=self.delay_ms)
            self.bucket.requests()
            seconds = fill()
            self.bucket.behave()
            kinds = (each.split()[0].removesuffix("-UPLOAD") for each in self.bucket.requests())
            return Pass(seconds, Counter(kinds))

        table = self.bucket.connect(self.database).open_table(name)
        for column, expression in computed.items():
            table.add_columns(computed={column: expression})
        full = timed()
        table.checkout_latest()
        table.add(pa.Table.from_batches(random_batches(APPENDED_ROWS, SCHEMA.names)))
        return [full, timed(), timed()]
