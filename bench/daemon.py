"""Runs `lancekeeper run` for a benchmark, and reads what it costs."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from bench.fillers import BINARY

# Only a hang reaches this.
PATIENCE_SECONDS = 300


class Daemon:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process = process
        self._log = log

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the daemon exited or hangs:\n{self._log.read_text()}")
            time.sleep(0.05)

    def wait_until_idle(self) -> None:
        """Waits until every table has had its first pass and none has a commit to look at."""
        self.wait_until(lambda: "msg=watching" in self._log.read_text())
        self.wait_until(lambda: self.metric("oldest_pending_commit_age_seconds") == 0)

    def metric(self, name: str) -> float:
        """Sums a metric over its labels."""
        (address,) = re.findall(r"msg=listening address=(\S+)", self._log.read_text())
        with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as http:
            http.request("GET", "/metrics")
            text = http.getresponse().read().decode()
        return sum(map(float, re.findall(rf"^lancekeeper_{name}(?:{{.*}})? (\S+)$", text, re.M)))

    def fill_seconds(self, column: str) -> list[float]:
        """Returns the time of each pass that has filled the column."""
        passes = re.findall(rf"msg=filled .* column={column} .*took=(\S+)", self._log.read_text())
        units = {"µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60}
        return [
            sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(\D+)", took))
            for took in passes
        ]

    def wait_for_fills(self, column: str, count: int) -> None:
        self.wait_until(lambda: len(self.fill_seconds(column)) >= count)

    def cpu_seconds(self) -> float:
        return _cpu_seconds(self._process.pid)[0]

    def children_cpu_seconds(self) -> float:
        """Counts those that run and those that have ended."""
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/children")
        running = [int(pid) for each in threads for pid in each.read_text().split()]
        return _cpu_seconds(self._process.pid)[1] + sum(_cpu_seconds(pid)[0] for pid in running)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def peak_bytes(self) -> int:
        """Leaves out the workers of functions."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def bytes_read(self) -> int:
        """Counts every read call, also those that the page cache serves."""
        return int(Path(f"/proc/{self._process.pid}/io").read_text().split()[1])

    def open_files(self) -> int:
        return len(list(Path(f"/proc/{self._process.pid}/fd").iterdir()))


def _cpu_seconds(pid: int) -> tuple[float, float]:
    """Returns a process's own, and those of its children that have ended."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2]
    seconds = [int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in after_name.split()[11:15]]
    return sum(seconds[:2]), sum(seconds[2:])


@contextmanager
def held(table: Path) -> Iterator[None]:
    """Runs the block under `lancekeeper hold`, whose command ends with its input."""
    command = [str(BINARY), "hold", str(table), "--", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hold:
        if not (hold.stdout and hold.stdout.readline()):
            raise RuntimeError("hold did not run its command")
        yield


@contextmanager
def running_daemon(
    scratch: Path, path: Path | str, yaml: str = "", env: Mapping[str, str] | None = None
) -> Iterator[Daemon]:
    """Yields a daemon that has caught up with `path`."""
    config, log = scratch / "config.yaml", scratch / "daemon.log"
    config.write_text(f"listen: 127.0.0.1:0\n{yaml}")
    flags = [f"--config={config}", f"--state-dir={scratch / 'state'}"]
    command = [str(BINARY), "run", str(path), *flags]
    with log.open("wb") as sink, subprocess.Popen(command, stderr=sink, env=env) as process:
        try:
            daemon = Daemon(process, log)
            daemon.wait_until_idle()
            yield daemon
        finally:
            process.terminate()
