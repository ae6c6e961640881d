"""Counts the calls of LanceDB's `optimize` that fail beside each kind of filler."""

import multiprocessing
import random
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import lance

from bench.daemon import held, running_daemon
from bench.tables import declared_copy, make_table, open_table, random_batches

ROWS = 20_000
APPEND_PAUSE = 0.03
OPTIMIZE_PAUSE = 0.7


@dataclass(frozen=True)
class Filler:
    defaults: str | None = None  # of a daemon
    refreshes: bool = False
    holds: bool = False


FILLERS = {
    "nothing": Filler(),
    "a LanceDB refresh loop": Filler(refreshes=True),
    "lancekeeper": Filler(""),
    "  give_way: 0": Filler("give_way: 0"),
    "  settle: 0": Filler("settle: 0"),
    "  settle: 0, give_way: 0": Filler("settle: 0, give_way: 0"),
    "  settle: 0, under hold": Filler("settle: 0", holds=True),
}


def report_maintenance(scratch: Path, fragment_rows: int, runs: int) -> None:
    source = scratch / "source.lance"
    make_table(source, 1, ROWS, columns=["x"])
    calls = max(1, runs * min(10, fragment_rows // 1000))
    print(
        f"{calls} calls of optimize() from fresh handles, about {OPTIMIZE_PAUSE} s apart, on "
        f"{ROWS:,} rows, while a writer appends with {APPEND_PAUSE * 1000:.0f} ms pauses"
    )
    print(f"{'beside':<28}{'optimize failed':>16}{'fills':>10}")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as others:
        for name, filler in FILLERS.items():
            table = declared_copy(source, scratch / "t.lance", {"doubled": "x * 2"})
            with ExitStack() as stack:
                if filler.defaults is not None:
                    config = f"defaults: {{{filler.defaults}}}"
                    stack.enter_context(running_daemon(scratch, table, config))
                stack.enter_context(looping(others, "append", table))
                if filler.refreshes:
                    stack.enter_context(looping(others, "refresh", table))
                failed = sum(not optimizes(table, filler.holds) for _ in range(calls))
            print(f"{name:<28}{failed:>16}{count_fills(table):>10}", flush=True)


def optimizes(table: Path, holds: bool) -> bool:
    # Or the calls could fall into step with a filler's pauses.
    time.sleep(OPTIMIZE_PAUSE * random.uniform(0.7, 1.3))
    with held(table) if holds else nullcontext():
        return succeeds(open_table(table).optimize)


def succeeds(call: Callable[[], object]) -> bool:
    try:
        call()
    except RuntimeError as error:
        if not re.search("conflict|Incompatible transaction", str(error)):
            raise
        return False
    return True


@contextmanager
def looping(others: Executor, action: str, table: Path) -> Iterator[None]:
    """Has another process repeat the action for as long as the block runs."""
    running = table.with_name(f"{action}.running")
    done = others.submit(loop, action, table, running)
    while not running.exists() and not done.done():
        time.sleep(0.01)
    try:
        yield
    finally:
        running.unlink(missing_ok=True)
        done.result()


def loop(action: str, table: Path, running: Path) -> None:
    handle, (rows,) = open_table(table), random_batches(10, ["x"])
    running.touch()
    while running.exists():
        handle.checkout_latest()
        if action == "append":
            handle.add(rows)
        else:
            succeeds(lambda: handle.refresh_column("doubled"))
        time.sleep(APPEND_PAUSE)


def count_fills(table: Path) -> int:
    dataset = lance.dataset(table)
    operations = (dataset.read_transaction(v).operation for v in range(1, dataset.version + 1))
    return sum(isinstance(each, lance.LanceOperation.DataReplacement) for each in operations)
