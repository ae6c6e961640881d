"""The writers and the daemons of a history."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from harness.binary import BINARY, LEFT_OVER, OK, PATIENCE_SECONDS, ROOT, Daemon
from harness.judges import interpreter
from histories.derived import config_entry
from histories.history import LANCEDB40, LANCEDB42, PYLANCE14, PYLANCE15, Setting, Step, Violation
from histories.place import DAEMON_UMASK, Place

JUDGE_WITH = {PYLANCE14: LANCEDB40, PYLANCE15: LANCEDB42}

# What lancekeeper refuses to do in these histories.
KEEPS_OLDER_OUT = "would stop the writes of LanceDB up to 0.40"
REFUSALS = (
    "a new zone map on a table with a fragment-reuse index"
    f"|a compaction with defer_index_remap has left|{KEEPS_OLDER_OUT}"
)
KILLED_CHILD = "pylance failed: .*(killed|broken pipe)"

# Runs upkeep's child at an ordinary priority. On a busy machine, the
# writers would otherwise be done before it has begun.
EAGER_PYTHON = """#!{python}
import os, sys
os.nice = int
exec(sys.argv[2])
"""

# A daemon starts a step of upkeep within these times, if one is due: at once, or in a lull.
STEP_SECONDS, LULL_SECONDS = 1.5, 7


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
        defaults: dict[str, Any] = {
            "on_input_change": setting.contract,
            "zone_maps": setting.zone_maps or "on",
            "settle": f"{setting.settle_ms}ms",
            "commit_gap": "0s",
            "index_gap": "0s",
            "give_way": f"{setting.give_way_ms}ms",
        }
        if setting.upkeep:
            keep = "all" if setting.keep_versions_s is None else f"{setting.keep_versions_s}s"
            defaults["upkeep"] = {"interpreter": str(home / "python"), "keep_versions": keep}
            (home / "python").write_text(EAGER_PYTHON.format(python=interpreter(LANCEDB42)))
            (home / "python").chmod(0o755)
        tables: list[dict[str, Any]] = [{"path": place.table}]
        if setting.derived:
            tables.append(config_entry(place, has_indexes=setting.upkeep))
        # Under defaults, since a history may not have the columns.
        defaults["indexes"] = setting.indexes
        self._config.write_text(json.dumps({"poll": "1s", "defaults": defaults, "tables": tables}))
        self._has_upkeep, self._excuses = setting.upkeep, REFUSALS
        self._running = [self._start(number) for number in range(setting.daemons)]
        self.killed = False

    def _command(self, name: str, number: int = 0) -> list[str]:
        flags = [f"--config={self._config}", f"--state-dir={self._home / f'state{number}'}"]
        return [str(BINARY), name, *flags]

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

    def kill_child(self) -> None:
        """Kills the first daemon's pylance, if it has one."""
        for daemon in self._running[:1]:
            for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir():
                with suppress(FileNotFoundError, ProcessLookupError):
                    for child in (thread / "children").read_text().split():
                        if b"LEAST_PYLANCE" in Path(f"/proc/{child}/cmdline").read_bytes():
                            os.kill(int(child), signal.SIGKILL)
                            self._tally["children killed"] += 1
                            self.killed, self._excuses = True, f"{REFUSALS}|{KILLED_CHILD}"

    def _is_at_upkeep(self) -> bool:
        """The scratch folder of a step is there for as long as it runs."""
        homes = [Path(self._place.table, "_lancekeeper"), *self._home.glob("state*/*.upkeep")]
        return any(any(home.glob("*.upkeep1")) for home in homes)

    def await_upkeep(self, lull: bool) -> None:
        """Returns when a step begins. None may be due, or it may have to wait for longer."""
        self.thaw()
        if self._running:
            met = _holds_within(LULL_SECONDS if lull else STEP_SECONDS, self._is_at_upkeep)
            self._tally["steps of upkeep that were met"] += met

    def let_upkeep_end(self) -> None:
        _holds_within(LULL_SECONDS, lambda: not self._is_at_upkeep())

    def are_tidy(self) -> bool:
        """A step that is refused stays due."""
        return all(
            daemon.metric("upkeep_steps_due") == 0 or re.search(KEEPS_OLDER_OUT, daemon.log)
            for daemon in self._running
        )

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
            self._tally["upkeep: steps lost"] += int(daemon.metric("upkeep_steps_lost_total"))
            if daemon.stop(signal.SIGTERM) != OK:
                raise Violation("the daemon stops cleanly", daemon.log[-3000:])
            self._check_log(self._running.pop())

    def _check_log(self, daemon: Daemon) -> None:
        for action in re.findall(r"msg=upkeep .* action=(\w+)", daemon.log):
            self._tally[f"upkeep: {action}"] += 1
        for line in daemon.log.splitlines():
            failed = "level=ERROR" in line or "pylance failed" in line
            if (failed and not re.search(self._excuses, line)) or not line.startswith("time="):
                raise Violation("no pass fails", line)

    def once(self) -> list[Any]:
        """Returns the report of each table."""
        return list(json.loads(self._call("once").stdout)["tables"])

    def backfill(self, rows: pa.Table) -> dict[str, Any]:
        """Answers as a writer does."""
        self.thaw()  # or it could be frozen in its turn to commit
        source = self._home / "source.parquet"
        pyarrow.parquet.write_table(rows, source)
        done = self._call("backfill", self._place.table, f"--from={source}", "--on=id", "--update")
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
        plans = json.loads(self._call("once", "--dry-run").stdout)["tables"]
        kept = [i for plan in plans for i in plan["indexes"] if i["kept"] and not self._has_upkeep]
        return all(part["state"] != "pending" for part in kept) and not any(
            column["rows_pending"] for plan in plans for column in plan["columns"]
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


def _holds_within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.003)
    return holds
