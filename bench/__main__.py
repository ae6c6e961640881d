import argparse
import os
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from bench.backfill import report_backfill
from bench.blobs import report_blobs
from bench.burst import report_burst
from bench.derived import report_derived
from bench.edit import report_edit
from bench.functions import report_functions
from bench.idle import report_idle
from bench.latency import report_latency
from bench.maintenance import report_maintenance
from bench.memory import report_growth, report_memory
from bench.s3 import report_s3, report_s3_daemon
from bench.scale import report_fragments, report_planning
from bench.soak import report_soak, report_stream
from bench.speed import report_speed
from bench.starvation import report_starvation
from bench.upkeep import report_upkeep
from bench.zonemaps import report_zone_maps

# Not the system's temporary folder, which is often in memory, where fsync is free.
DEFAULT_DIR = Path(__file__).resolve().parent.parent / ".cache"

BENCHMARKS: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    "speed": lambda scratch, args: report_speed(scratch, args.fragment_rows, args.runs, args.chart),
    "fragments": lambda scratch, args: report_fragments(scratch, args.fragment_rows, args.runs),
    "planning": lambda scratch, args: report_planning(scratch, args.fragment_rows, args.runs),
    "growth": lambda scratch, args: report_growth(scratch, args.fragment_rows, args.runs),
    "memory": lambda scratch, args: report_memory(scratch, args.fragment_rows, args.runs),
    "latency": lambda scratch, args: report_latency(scratch, args.fragment_rows, args.runs),
    "idle": lambda scratch, args: report_idle(scratch, args.idle_tables, args.runs),
    "burst": lambda scratch, _: report_burst(scratch),
    "maintenance": lambda scratch, args: report_maintenance(scratch, args.fragment_rows, args.runs),
    "starvation": lambda scratch, args: report_starvation(scratch, args.fragment_rows, args.runs),
    "soak": lambda scratch, args: report_soak(scratch, args.fragment_rows),
    "stream": lambda scratch, args: report_stream(scratch, args.fragment_rows),
    "zonemaps": lambda scratch, args: report_zone_maps(scratch, args.fragment_rows, args.runs),
    "blobs": lambda scratch, args: report_blobs(scratch, args.fragment_rows, args.runs),
    "functions": lambda scratch, args: report_functions(scratch, args.fragment_rows, args.runs),
    "upkeep": lambda scratch, args: report_upkeep(scratch, args.fragment_rows),
    "edit": lambda scratch, args: report_edit(scratch, args.fragment_rows),
    "derived": lambda scratch, args: report_derived(scratch, args.fragment_rows, args.runs),
    "s3": lambda scratch, args: report_s3(scratch, args.fragment_rows, args.runs, args.delay_ms),
    "s3-daemon": lambda scratch, args: report_s3_daemon(scratch, args.fragment_rows),
    "backfill": lambda scratch, args: report_backfill(scratch, args.fragment_rows, args.runs),
}


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    names = ", ".join(BENCHMARKS)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS), help=f"any of {names}")
    parser.add_argument("--runs", type=positive, default=5, help="runs behind each median")
    parser.add_argument(
        "--fragment-rows", type=positive, default=1_000_000, help="scales every table"
    )
    parser.add_argument("--idle-tables", type=positive, default=1000, help="tables left idle")
    parser.add_argument("--delay-ms", type=int, default=20, help="added to each request to S3")
    parser.add_argument("--dir", type=Path, default=DEFAULT_DIR, help="where tables are made")
    parser.add_argument("--chart", type=Path, help="where `speed` draws its chart, as SVG")
    args = parser.parse_args()
    for name in args.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}; use any of {names}")

    print(f"LanceDB {version('lancedb')}, {os.cpu_count()} cores")
    for name in args.names:
        print(flush=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=args.dir) as scratch:
            BENCHMARKS[name](Path(scratch), args)


if __name__ == "__main__":
    main()
