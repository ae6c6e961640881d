"""Hands a job's tasks to lancekeeper on Ray's nodes. Ray places them and retries them.

Results do not come back this way: lancekeeper leaves them beside the table.
"""

import importlib.resources
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import ray

RETRIES = 3
MOST_FAILED_TASKS = 16
# Between tasks, Ray counts a worker's GPU as free, so its model must not stay for long.
IDLE_SECONDS = 5


class HopelessError(Exception):
    """No retry mends it."""


class TaskError(Exception):
    """Another try may do better."""


class Worker:
    """Our binary, which keeps its functions loaded. It ends when its input does."""

    def __init__(self, binary: str, header: str, resources: object) -> None:
        self.resources = resources
        self.idle: threading.Timer | None = None
        try:
            if not binary:
                binary = str(importlib.resources.files("lancekeeper_binary") / "lancekeeper")
                Path(binary).chmod(0o755)
            self.process = subprocess.Popen(
                [binary, "ray-worker"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        except OSError as error:
            raise HopelessError(f"lancekeeper does not start: {error}; see ray.binary") from None
        try:
            self.ask(header)
        except (HopelessError, TaskError):
            self.close()
            if self.process.returncode == 2:  # wrong usage
                raise HopelessError(f"{binary} is of an earlier version; see ray.binary") from None
            raise

    def ask(self, line: str) -> None:
        try:
            assert self.process.stdin and self.process.stdout  # noqa: PT018
            self.process.stdin.write(line.encode() + b"\n")
            self.process.stdin.flush()
            reply = json.loads(self.process.stdout.readline())
        except (OSError, ValueError):
            self.close()
            raise TaskError(f"lancekeeper ended with code {self.process.returncode}") from None
        if reply["error"]:
            raise (HopelessError if reply["hopeless"] else TaskError)(reply["error"])

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.communicate()


# Of one of Ray's worker processes, which serves one job and one task at a time.
warm: Worker | None = None


def run_task(binary: str, header: str, line: str, cpus: float) -> str | None:
    """Returns the reason why the job cannot go on, if there is one."""
    global warm
    resources = cpus, os.environ.get("CUDA_VISIBLE_DEVICES")
    if warm and warm.idle:
        warm.idle.cancel()
        warm.idle.join()
    if warm and warm.resources != resources:
        warm.close()
    try:
        if not warm or warm.process.poll() is not None:
            warm = Worker(binary, header, resources)
        warm.ask(line)
    except HopelessError as error:
        return f"on {socket.gethostname()}: {error}"
    except TaskError as error:
        raise TaskError(f"on {socket.gethostname()}: {error}") from None
    finally:
        if warm:
            warm.idle = threading.Timer(IDLE_SECONDS, warm.close)
            warm.idle.daemon = True
            warm.idle.start()
    return None


def run_job() -> str | None:
    """Returns the reason why the job has failed, if it has."""
    job = json.loads(Path(__file__).with_name("job.json").read_text())
    # By default, Ray starts a new process for each task that has a GPU.
    remote = ray.remote(max_calls=0, max_retries=RETRIES, retry_exceptions=True)(run_task)
    for cpus, gpus in {(task["cpus"], task["gpus"]) for task in job["tasks"]}:
        probe = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=0)(lambda: None).remote()
        if not ray.wait([probe], timeout=job["start_seconds"])[0]:
            return f"no node had {cpus} CPUs and {gpus} GPUs free within ray.start_timeout"
    header = ray.put(job["header"])
    pending = [
        remote.options(num_cpus=task["cpus"], num_gpus=task["gpus"]).remote(
            job["binary"], header, task["line"], task["cpus"]
        )
        for task in job["tasks"]
    ]
    failures: list[str] = []
    while pending and len(failures) < MOST_FAILED_TASKS:
        done, pending = ray.wait(pending, num_returns=min(len(pending), 1000), timeout=0.5)
        for task in done:
            try:
                if reason := ray.get(task):
                    return str(reason)
            except ray.exceptions.RayError as error:
                failures.append(str(getattr(error, "cause", error)))
    return f"a task failed {RETRIES + 1} times: {failures[0]}" if failures else None


def main() -> None:
    ray.init()
    reason = run_job()
    ray.shutdown()  # so that no worker's output follows the reason
    if reason:
        sys.exit("lancekeeper gives up: " + " ".join(reason.split()))
