"""Runs the built binary as a user would."""

import os
import pty
import re
import shutil
import subprocess
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from harness.report import Report, parse_report

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "bin" / "lancekeeper"

# Only a hang reaches this; it is not a claim about speed.
PATIENCE_SECONDS = 60

OK, FAILED, USAGE, LEFT_OVER, TIMED_OUT = 0, 1, 2, 3, 4

Argument = str | os.PathLike[str]


class Daemon:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        self._log = log

    @property
    def log(self) -> str:
        return self._log.read_text()

    def wait_until(self, condition: Callable[[], bool], pause: float = 0.02) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self.process.poll() is None, f"the daemon exited:\n{self.log}"
            assert time.monotonic() < deadline, f"the condition never held:\n{self.log}"
            time.sleep(pause)

    def wait_for_log(self, text: str, times: int = 1) -> None:
        self.wait_until(lambda: self.log.count(text) >= times)

    @property
    def port(self) -> int:
        """Needs `--listen 0`, as do `get` and the metrics."""
        self.wait_for_log("msg=listening")
        (port,) = re.findall(r"msg=listening address=127\.0\.0\.1:(\d+)", self.log)
        return int(port)

    def get(self, path: str, host: str = "127.0.0.1") -> tuple[int, str]:
        """Returns the status and the body. `host` only sets the Host header."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)) as http:
            http.request("GET", path, headers={"Host": host})
            response = http.getresponse()
            return response.status, response.read().decode()

    def metric(self, name: str, **labels: Argument) -> float:
        """Sums the series that have these labels."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        series = re.findall(rf"^lancekeeper_{name}({{.*}})? (\S+)$", self.get("/metrics")[1], re.M)
        return sum(float(value) for found, value in series if all(w in found for w in wanted))

    def watched(self) -> set[str]:
        """Returns the names of the tables that have metrics."""
        found = re.findall(r'table_blocked{table="(.*)"}', self.get("/metrics")[1])
        return {Path(table).stem for table in found}

    def wait_for_passes(self, count: int, **labels: Argument) -> None:
        """Waits for this many more passes to end."""
        goal = self.metric("passes_total", **labels) + count
        self.wait_until(lambda: self.metric("passes_total", **labels) >= goal)

    def stop(self, signal: int) -> int:
        self.process.send_signal(signal)
        return self.process.wait(PATIENCE_SECONDS)


class Lancekeeper:
    """The binary, with a working folder and a state folder of its own."""

    def __init__(self, home: Path) -> None:
        home.mkdir()
        self.home = home
        self.state_dir = home / "state"
        # Nothing is inherited, so that no test depends on its user's settings.
        self.environment = {"HOME": str(home), "TERM": "xterm"}
        self._config_flags: list[Argument] = []

    def configure(self, yaml: str) -> Path:
        """Gives this config to every later `once` and `run`."""
        path = self.home / "config.yaml"
        path.write_text(yaml)
        self._config_flags = ["--config", path]
        return path

    def forget(self) -> None:
        shutil.rmtree(self.state_dir, ignore_errors=True)

    def call(self, *args: Argument, expect: int = OK) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            self._command(*args),
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
        # Decoded here because text mode would turn carriage returns into newlines.
        stdout, stderr = done.stdout.decode(), done.stderr.decode()
        said = f"exit code {done.returncode}\n{stdout}\n{stderr}"
        assert done.returncode == expect, f"expected {expect}, got {said}"
        # A Go panic exits with 2, like wrong usage.
        assert "\ngoroutine " not in stderr, said
        assert "runtime error:" not in stdout + stderr, said
        return subprocess.CompletedProcess(done.args, done.returncode, stdout, stderr)

    def once(self, *args: Argument, expect: int = OK) -> Report:
        return parse_report(self.call("once", "--json", *args, expect=expect).stdout)

    def call_on_terminal(self, *args: Argument, expect: int = OK) -> tuple[str, str]:
        """Returns standard output, which is a pipe, and what a terminal on stderr was sent."""
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (40, 160))
        with self._start(args, stdout=subprocess.PIPE, stderr=terminal) as process:
            os.close(terminal)
            shown = b""
            # Linux reports the end of a terminal's output as an error.
            with suppress(OSError):
                while chunk := os.read(screen, 65536):
                    shown += chunk
            os.close(screen)
            stdout, _ = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == expect, shown
        return stdout.decode(), shown.decode()

    def run(self, *args: Argument) -> AbstractContextManager[Daemon]:
        return self.start("run", *args)

    @contextmanager
    def start(self, command: str, *args: Argument) -> Iterator[Daemon]:
        log = self.home / ("daemon.log" if command == "run" else f"{command}.log")
        with (
            log.open("wb") as sink,
            self._start((command, *args), stdout=sink.fileno(), stderr=sink.fileno()) as process,
        ):
            yield Daemon(process, log)

    @contextmanager
    def _start(
        self, args: tuple[Argument, ...], stdout: int, stderr: int
    ) -> Iterator[subprocess.Popen[bytes]]:
        with subprocess.Popen(
            self._command(*args),
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def _command(self, *args: Argument) -> list[Argument]:
        config = self._config_flags if args[0] in ("once", "run") else []
        return [BINARY, args[0], *config, "--state-dir", self.state_dir, *args[1:]]
