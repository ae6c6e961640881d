"""What a job, a task and a commit cost. `make bench-ray` runs it, in a network namespace."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import lance

from bench.fillers import BINARY, measure
from bench.tables import append_rows, check_equal, declared_copy, make_table
from bench.workloads import DOUBLED
from harness.cluster import start_cluster

SMALL_ROWS = 100
MANY_TASKS = 1000
TABLES = 200


def once(path: Path, config: Mapping[str, object]) -> float:
    """Keeps the state beside the table."""
    settings = path.with_name("config.yaml")
    settings.write_text(json.dumps(config))
    state = path.with_name("state")
    return measure(BINARY, "once", path, "--config", settings, "--state-dir", state).seconds


def median_of(runs: int, seconds: Callable[[], float]) -> float:
    return statistics.median(seconds() for _ in range(runs))


def time_fill(
    source: Path, computed: Mapping[str, str], address: str, runs: int
) -> tuple[float, float]:
    """Returns the seconds of the local pool and of Ray, having checked that the values agree."""
    local, remote = source.with_name("local.lance"), source.with_name("remote.lance")
    ray = {"ray": {"address": address, "min_rows": 1}}
    here = median_of(runs, lambda: once(declared_copy(source, local, computed), {}))
    there = median_of(runs, lambda: once(declared_copy(source, remote, computed), ray))
    for column in computed:
        check_equal(local, remote, column)
    return here, there


def report_jobs(scratch: Path, runs: int) -> None:
    print(f"{'fill':<44}{'local pool':>12}{'Ray':>12}")
    seconds = []
    with start_cluster() as cluster:
        os.environ["RAY_AUTH_TOKEN"] = cluster.token
        for fragments, rows, computed in [
            (2, SMALL_ROWS, DOUBLED),
            (2 + MANY_TASKS, SMALL_ROWS, DOUBLED),
            (10, 1_000_000, {"digest": "sha256(s)"}),
        ]:
            source = scratch / f"source-{fragments}.lance"
            make_table(source, fragments, rows)
            here, there = time_fill(source, computed, cluster.address, runs)
            seconds.append((here, there))
            name = f"{fragments:,} x {rows:,} rows of {', '.join(computed.values())}"
            print(f"{name:<44}{here:>10.3f} s{there:>10.3f} s", flush=True)
    here, there = (1000 * (seconds[1][i] - seconds[0][i]) / MANY_TASKS for i in (0, 1))
    print(f"{'each further task, two at a time':<44}{here:>9.2f} ms{there:>9.2f} ms")


def report_commits(scratch: Path, runs: int) -> None:
    print(f"{'a pass over':<28}{'with no work':>14}{'after append':>14}{'a commit':>12}")

    def report(name: str, path: Path, tables: list[Path]) -> None:
        def after_append() -> float:
            for table in tables:
                append_rows(table, SMALL_ROWS)
            version = lance.dataset(tables[0]).version
            seconds = once(path, {})
            if lance.dataset(tables[0]).version != version + 2:
                raise RuntimeError("a fill and its signatures were not two commits")
            return seconds

        once(path, {})
        idle = 1000 * median_of(runs, lambda: once(path, {})) / len(tables)
        busy = 1000 * median_of(runs, after_append) / len(tables)
        print(f"{name:<28}{idle:>11.2f} ms{busy:>11.2f} ms{(busy - idle) / 2:>9.2f} ms", flush=True)

    for fragments in (10, 1000, 10_000):
        source = scratch / f"plain-{fragments}.lance"
        make_table(source, fragments, SMALL_ROWS)
        table = declared_copy(source, scratch / "table.lance", DOUBLED)
        report(f"{fragments:,} fragments", table, [table])
    first = declared_copy(scratch / "plain-10.lance", scratch / "first.lance", DOUBLED)
    tables = [shutil.copytree(first, scratch / "db" / f"{i}.lance") for i in range(TABLES)]
    report(f"each of {TABLES} tables of 10", scratch / "db", tables)


def main() -> None:
    reports = {"jobs": report_jobs, "commits": report_commits}
    parser = argparse.ArgumentParser(prog="bench.cluster")
    parser.add_argument("--only", choices=reports)
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median")
    args = parser.parse_args()
    print(f"{os.cpu_count()} cores, median of {args.runs} runs")
    for name in [args.only] if args.only else reports:
        print()
        cache = BINARY.parents[1] / ".cache"
        with tempfile.TemporaryDirectory(prefix="bench-", dir=cache) as scratch:
            reports[name](Path(scratch), args.runs)


if __name__ == "__main__":
    main()
