"""A real Ray cluster on this machine: a head and a second node."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness.binary import PATIENCE_SECONDS, ROOT, Argument

RAY_BIN = ROOT / ".cache" / "ray" / "bin"
# The namespace is ours alone, so these are free.
HOST, GCS_PORT, DASHBOARD_PORT = "127.0.0.1", 6379, 8265


class Cluster:
    """Each node has one CPU, and NODE in its environment. The second claims a GPU."""

    address = f"http://{HOST}:{DASHBOARD_PORT}"

    def __init__(self, token: str) -> None:
        self.token = token

    def get(self, path: str) -> Any:
        with closing(HTTPConnection(HOST, DASHBOARD_PORT, timeout=PATIENCE_SECONDS)) as http:
            http.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            return json.load(http.getresponse())

    def jobs(self, table: Argument) -> list[str]:
        """Returns the status of each job for a table, oldest first."""
        jobs = sorted(self.get("/api/jobs/"), key=lambda job: job["start_time"])
        wanted = os.fspath(table)
        return [job["status"] for job in jobs if (job["metadata"] or {}).get("table") == wanted]

    def has_nodes(self, count: int) -> bool:
        with suppress(OSError, ValueError, KeyError):
            return len(self.get("/api/v0/nodes")["data"]["result"]["result"]) == count
        return False


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


@contextmanager
def start_cluster() -> Iterator[Cluster]:
    reachable = [name for _, name in socket.if_nameindex() if name != "lo"]
    assert not reachable, f"Ray would probe through {reachable}: use scripts/loopback_only.sh"
    # A short path, as it has to hold sockets.
    with (
        tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as home,
        ExitStack() as nodes,
    ):
        # As in docs/scaling.md. The nodes find the token in their home folder.
        generate: list[Argument] = [RAY_BIN / "ray", "get-auth-token", "--generate"]
        cluster = Cluster(subprocess.check_output(generate, env={"HOME": home}, text=True))
        head = ["--head", f"--port={GCS_PORT}", f"--dashboard-host={HOST}"]
        nodes.enter_context(start_node(home, "head", *head, "--num-gpus=0"))
        second = [f"--address={HOST}:{GCS_PORT}", "--dashboard-agent-listen-port=52366"]
        nodes.enter_context(start_node(home, "second", *second, "--num-gpus=1"))
        try:
            wait_until(lambda: cluster.has_nodes(2))
        except AssertionError:
            said = "".join(log.read_text() for log in Path(home).glob("*.log"))
            raise AssertionError(f"Ray did not start:\n{said}") from None
        yield cluster


@contextmanager
def start_node(home: str, name: str, *options: str) -> Iterator[None]:
    environment = {
        "HOME": home,
        "NODE": name,
        "PATH": f"{RAY_BIN}:{os.defpath}",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    common = ["--block", "--disable-usage-stats", f"--node-ip-address={HOST}", "--num-cpus=1"]
    # Nodes that shared a folder would unpack a job over each other.
    common += [f"--temp-dir={home}/{name}", "--object-store-memory=100000000"]
    with Path(home, f"{name}.log").open("wb") as log:
        process = subprocess.Popen(
            [RAY_BIN / "ray", "start", *common, *options],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
