"""Plays many random histories. Run it with `make torture`."""

import argparse
import random
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from harness.bucket import Bucket
from histories.generate import generate
from histories.history import History
from histories.place import BucketPlace
from histories.trials import Trials


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="histories", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--operations", type=int, default=10_000, help="in all")
    parser.add_argument("--length", type=int, default=50, help="operations of one history")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="of the first")
    parser.add_argument("--replay", type=Path, help="play the history in this file instead")
    parser.add_argument("--control", action="store_true", help="leave lancekeeper out")
    parser.add_argument("--shorten", type=float, default=120, help="seconds for each failure")
    parser.add_argument("--s3", action="store_true", help="keep the tables in gofakes3")
    parser.add_argument("--upkeep", action="store_true", help="turn it on in every history")
    parser.add_argument("--derived", action="store_true", help="give every history such a table")
    args = parser.parse_args()

    seeds = range(args.seed, args.seed - (-args.operations // args.length))
    histories = (generate(seed, args.length, args.upkeep, args.derived) for seed in seeds)
    if args.replay:
        histories = (History.parse(text) for text in [args.replay.read_text()])
    scratch, failures = Path(tempfile.mkdtemp(prefix="histories-")), 0
    with ExitStack() as stack:
        if args.s3:
            bucket = stack.enter_context(closing(Bucket()))
            trials = Trials(scratch, lambda home: BucketPlace.of(bucket, home.name))
        else:
            trials = Trials(scratch)
        stack.callback(trials.close)
        for history in histories:
            violation = trials.control(history) if args.control else trials.run(history)
            print(f"seed {history.seed}: {'FAILED' if violation else 'ok'}", flush=True)
            if violation:
                failures += 1
                print(trials.explain(history, violation, args.shorten), flush=True)
    for name, count in sorted(trials.tally.items()):
        print(f"{name:<44}{count:>10,}")
    if failures:
        print(f"{failures} histories failed; their tables and logs are in {scratch}")
        return 1
    scratch.rmdir()
    return 0


if __name__ == "__main__":
    sys.exit(main())
