import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import lancedb

from harness.binary import ROOT
from harness.bucket import Bucket
from longrun.application import Application
from longrun.daemons import Site
from longrun.provider import serving

SAMPLES = 60
KILLS = 10
# The most that a figure's median may grow from the middle third of the run to the last.
MOST_GROWTH = 1.5
# Below these, growth is noise.
FLOORS = {"open files": 30, "fragments": 60, "state folder, MiB": 2}


def main() -> None:
    parser = argparse.ArgumentParser(prog="longrun")
    parser.add_argument("--operations", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep-versions", default="45s", help="well under a third of the run")
    parser.add_argument("--s3", action="store_true", help="use a bucket on the loopback address")
    args = parser.parse_args()
    with ExitStack() as stack:
        # Not the system's temporary folder, which is often in memory.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / ".cache")))
        bucket = stack.enter_context(closing(Bucket())) if args.s3 else None
        provider = stack.enter_context(serving())
        site = Site(home, bucket, args.keep_versions, provider.url)
        stack.callback(site.stop)
        app = Application(lancedb.connect(site.database, storage_options=site.options), args.seed)
        began = time.monotonic()
        samples = run(app, site, args.operations)
        site.stop()
    done = ", ".join(f"{count:,} {name}" for name, count in sorted(app.done.items()))
    print(f"{done} in {time.monotonic() - began:.0f} s. None failed, and both tables are right.")
    print(f"The provider embedded {provider.texts_embedded:,} texts.")
    if problems := site.errors + report(samples):
        sys.exit("\n".join(problems))


def run(app: Application, site: Site, operations: int) -> list[dict[str, float]]:
    """Raises an error at the first operation that fails."""
    site.configure("upper(title)", 16)
    site.call("once")
    site.start()
    samples = []
    for done in range(1, operations + 1):
        app.step()
        if done == operations // 5:
            site.configure("reverse(title)", 16)
        if done == operations // 4:
            site.configure("reverse(title)", 24)
        if done % max(operations // KILLS, 1) == 0:
            site.kill(forget=app.rng.random() < 0.3)
        if done % max(operations // SAMPLES, 1) == 0:
            samples.append(site.measure())
            print(done, *(f"{value:.1f}" for value in samples[-1].values()), file=sys.stderr)
    site.call("wait")
    app.check(lambda title: title[::-1], 24)
    site.call("verify")
    return samples


def report(samples: list[dict[str, float]]) -> list[str]:
    """Returns what has not levelled off."""
    third, problems = len(samples) // 3, []
    parts = samples[:third], samples[third : 2 * third], samples[2 * third :]
    print("The median in each third, and the peak:")
    for name in samples[0]:
        _, middle, last = medians = [statistics.median(s[name] for s in part) for part in parts]
        peak = max(sample[name] for sample in samples)
        print(f"{name:<20}", *(f"{value:>8.1f}" for value in [*medians, peak]))
        if last > max(MOST_GROWTH * middle, FLOORS.get(name, 0)):
            problems.append(f"{name} has not levelled off")
    return problems


if __name__ == "__main__":
    main()
