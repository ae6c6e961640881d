import argparse
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

from bench.memory import report_memory
from bench.speed import report_speed

# Not the system's temporary folder, which is often in memory, where fsync is free.
DEFAULT_DIR = Path(__file__).resolve().parent.parent / ".cache"


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--runs", type=positive, default=5, help="runs behind each median")
    parser.add_argument(
        "--fragment-rows", type=positive, default=1_000_000, help="scales every table"
    )
    parser.add_argument("--dir", type=Path, default=DEFAULT_DIR, help="where tables are made")
    args = parser.parse_args()

    print(f"LanceDB {version('lancedb')}, {os.cpu_count()} cores")
    for report in (report_speed, report_memory):
        print()
        with tempfile.TemporaryDirectory(prefix="bench-", dir=args.dir) as scratch:
            report(Path(scratch), args.fragment_rows, args.runs)


if __name__ == "__main__":
    main()
