"""The writers and the daemons of a history."""

import json
import select
import shutil
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from harness.binary import BINARY, LEFT_OVER, OK, PATIENCE_SECONDS, ROOT, Daemon
from harness.judges import interpreter
from histories.history import LANCEDB40, LANCEDB42, PYLANCE14, PYLANCE15, Setting, Step, Violation
from histories.place import DAEMON_UMASK, Place

JUDGE_WITH = {PYLANCE14: LANCEDB40, PYLANCE15: LANCEDB42}

# The one thing in these histories that lancekeeper refuses to do.
REFUSED_ZONE_MAP = "a new zone map on a table with a fragment-reuse index"


class Writers:
    """One process for each LanceDB. They outlive histories, as importing takes seconds."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[str]] = {}

    @staticmethod
    def _start(judge: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [interpreter(judge), "-m", "histories.writer"],
            cwd=ROOT / "integration",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self, place: Place, plain: dict[str, str], step: Step) -> dict[str, Any]:
        """Returns an `error`, or a `result` with the handle's versions `before` and `after`."""
        judge = JUDGE_WITH.get(step.writer, step.writer)
        if judge not in self._processes:
            self._processes[judge] = self._start(judge)
        process = self._processes[judge]
        assert process.stdin
        assert process.stdout
        where = {"database": place.database, "options": place.storage_options, "plain": plain}
        print(json.dumps(vars(step) | where), file=process.stdin, flush=True)
        answered, _, _ = select.select([process.stdout], [], [], PATIENCE_SECONDS)
        if answered and (line := process.stdout.readline()):
            return dict(json.loads(line))
        process.kill()
        process.communicate()
        del self._processes[judge]
        return {"error": "the writer hung or died"}

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.communicate()


class Daemons:
    """As many as the setting says, which for a control run is none. Mishaps befall the first."""

    def __init__(self, place: Place, setting: Setting, home: Path, tally: Counter[str]) -> None:
        self._place, self._home, self._tally = place, home, tally
        self._config = home / "config.yaml"
        defaults = {
            "on_input_change": setting.contract,
            "zone_maps": setting.zone_maps or "on",
            "settle": f"{setting.settle_ms}ms",
            "commit_gap": "0s",
            "index_gap": "0s",
            "give_way": f"{setting.give_way_ms}ms",
        }
        self._config.write_text(json.dumps({"poll": "1s", "defaults": defaults}))
        self._running = [self._start(number) for number in range(setting.daemons)]
        self.killed = False

    def _command(self, name: str, number: int = 0) -> list[str]:
        flags = [f"--config={self._config}", f"--state-dir={self._home / f'state{number}'}"]
        return [str(BINARY), name, self._place.table, *flags]

    def _start(self, number: int) -> Daemon:
        log = self._home / f"daemon{number}.log"
        with log.open("wb") as sink:
            process = subprocess.Popen(
                [*self._command("run", number), "--listen=0", "--log-level=debug"],
                env=self._place.environment,
                stderr=sink,
                umask=DAEMON_UMASK,
            )
        daemon = Daemon(process, log)
        daemon.wait_for_log("msg=watching")
        return daemon

    def freeze(self) -> None:
        """Stops it wherever it is, so that whole operations fall between two of its calls."""
        for daemon in self._running[:1]:
            daemon.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        for daemon in self._running[:1]:
            daemon.process.send_signal(signal.SIGCONT)

    def kill(self, forget: bool) -> None:
        for daemon in self._running[:1]:
            daemon.stop(signal.SIGKILL)
            self._check_log(daemon)
            if forget:
                shutil.rmtree(self._home / "state0", ignore_errors=True)
            self._running[0], self.killed = self._start(0), True

    @contextmanager
    def held(self) -> Iterator[None]:
        self.thaw()
        if "://" in self._place.table:  # a hold is a lock on a local folder
            count = len(self._running)
            self.stop()
            yield
            self._running = [self._start(number) for number in range(count)]
            return
        command = [str(BINARY), "hold", self._place.table, "--", "/bin/sh", "-c", "echo; exec cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hold:
            assert hold.stdout
            assert hold.stdout.readline(), "hold did not run its command"
            yield

    def are_idle(self) -> bool:
        for daemon in self._running:
            if daemon.process.poll() is not None:
                raise Violation("the daemon stays up", daemon.log[-3000:])
        return all(d.metric("oldest_pending_commit_age_seconds") == 0 for d in self._running)

    def stop(self) -> None:
        while self._running:
            daemon = self._running[-1]
            self._tally["races that we lost"] += int(daemon.metric("conflicts_total"))
            self._tally["rows that we computed in vain"] += int(daemon.metric("wasted_rows_total"))
            if daemon.stop(signal.SIGTERM) != OK:
                raise Violation("the daemon stops cleanly", daemon.log[-3000:])
            self._check_log(self._running.pop())

    def _check_log(self, daemon: Daemon) -> None:
        for line in daemon.log.splitlines():
            failed = "level=ERROR" in line and REFUSED_ZONE_MAP not in line
            if failed or not line.startswith("time="):
                raise Violation("no pass fails", line)

    def once(self) -> Any:
        return json.loads(self._call("once").stdout)["tables"][0]

    def backfill(self, rows: pa.Table) -> dict[str, Any]:
        """Answers as a writer does."""
        self.thaw()  # or it could be frozen in its turn to commit
        source = self._home / "source.parquet"
        pyarrow.parquet.write_table(rows, source)
        done = self._call("backfill", f"--from={source}", "--on=id", "--update")
        if done.returncode not in (OK, LEFT_OVER):
            return {"error": done.stderr}
        return {"before": 0, "after": json.loads(done.stdout)["version"]}

    def edit(self, step: Step) -> dict[str, Any]:
        """Declares, redefines or drops a column, and answers as a writer does."""
        self.thaw()
        command = ["drop", "--cascade", self._place.table, step.args["column"]]
        if step.action != "drop":
            sql = step.args["formula"].format(step.args["input"])
            command = ["declare", "--replace", self._place.table, step.args["column"], sql]
        done = self._run([str(BINARY), *command, "--json", f"--state-dir={self._home / 'state0'}"])
        if done.returncode != OK:
            return {"error": done.stderr}
        edit = json.loads(done.stdout)
        return {"before": 0, "after": edit["version"]}

    def have_caught_up(self) -> bool:
        """An idle daemon may not have polled yet, and may owe only an index or signatures."""
        (plan,) = json.loads(self._call("once", "--dry-run").stdout)["tables"]
        kept = [index for index in plan["indexes"] if index["kept"]]
        return all(part["state"] != "pending" for part in kept) and not any(
            column["rows_pending"] for column in plan["columns"]
        )

    def _call(self, name: str, *flags: str) -> subprocess.CompletedProcess[str]:
        return self._run([*self._command(name), "--json", *flags])

    def _run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            env=self._place.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            umask=DAEMON_UMASK,
        )

    def close(self) -> None:
        for daemon in self._running:
            daemon.stop(signal.SIGKILL)
