"""Plays one history and checks it."""

import math
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import lancedb

from harness.binary import PATIENCE_SECONDS
from harness.tables import Layout
from histories.audit import Audit
from histories.derived import DerivedAudit
from histories.history import (
    BACKFILL,
    COMMAND,
    LANCEDB38,
    ROW_WRITES,
    History,
    Row,
    Step,
    Violation,
)
from histories.model import FIRST_COLUMNS, Model
from histories.place import Place
from histories.processes import KEEPS_OLDER_OUT, Daemons, Writers
from histories.writer import arrow, sql

# An append from an older handle means the same after these.
KEEP_THE_SCHEMA = ROW_WRITES | {
    "compact",
    "optimize",
    "optimize_indices",
    "create_index",
    "cleanup",
}

# How long the daemons must have been idle on a version before a fault in it counts.
LAST_WORD_SECONDS = 3


def play(history: History, writers: Writers, place: Place, home: Path, tally: Counter[str]) -> None:
    """Raises a Violation, or adds what happened to the tally."""
    setting = history.setting
    layout = Layout(setting.file_format, setting.stable_row_ids, setting.v2_manifest_names)
    options = place.storage_options | layout.storage_options()
    database = lancedb.connect(place.database, storage_options=options)
    database.create_table("t", schema=arrow([], FIRST_COLUMNS).schema)
    with closing(Daemons(place, setting, home, tally)) as daemons:
        _Player(history, writers, daemons, place, tally).play()


class _Player:
    def __init__(
        self,
        history: History,
        writers: Writers,
        daemons: Daemons,
        place: Place,
        tally: Counter[str],
    ) -> None:
        self.history, self.writers, self.daemons = history, writers, daemons
        self.place, self.tally = place, tally
        self.model = Model(history.setting.contract)
        self.is_cleaned_by_us = history.setting.keep_versions_s is not None
        self.audit = Audit(place, tally, self.is_cleaned_by_us)
        self.rng = random.Random(history.seed)
        self.is_control = history.setting.daemons == 0
        self.derived = None
        if history.setting.derived and not self.is_control:
            self.derived = DerivedAudit(place, tally, self.is_cleaned_by_us)
        self.audits = [self.audit, *filter(None, [self.derived])]
        # For each operation, the versions that hold its outcome: its own, then some of ours.
        self.versions: list[range] = []
        # The writers whose last handle has the table's schema, and the one whose has its rows.
        self.may_append: set[str] = set()
        self.has_the_rows = ""

    def play(self) -> None:
        frozen_for = 0
        for step in filter(self.model.allows, self.history.steps):
            if self.is_cleaned_by_us and not step.wait_ms:
                self.check_new_versions()
            if step.writer:
                self.operate(step)
                if (frozen_for := frozen_for - 1) == 0:
                    self.daemons.thaw()
                continue
            time.sleep(step.wait_ms / 1000)
            self.tally[step.action] += 1
            match step.action:
                case "freeze":
                    self.daemons.freeze()
                    frozen_for = step.args["operations"]
                case "kill":
                    self.daemons.kill(step.args["forget"])
                case "kill_child":
                    self.daemons.kill_child()
                case "await_upkeep":
                    self.daemons.await_upkeep(**step.args)
                case "let_upkeep_end":
                    self.daemons.let_upkeep_end()
                case "check":
                    self.check_once_quiet(**step.args)
        self.check_once_quiet()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (self.is_control or self.daemons.have_caught_up() or time.monotonic() > deadline):
            time.sleep(0.05)
        self.daemons.stop()
        self.check_new_versions()
        if not self.is_control:
            self.check_the_end()

    def check_new_versions(self) -> None:
        for audit in self.audits:
            audit.check_new_versions()
        self.audit.age_signature_files()

    def check_the_end(self) -> None:
        if not self.daemons.killed:
            self.audit.check_signature_files()
            for audit in self.audits:
                audit.check_no_orphans()
        if self.history.setting.upkeep:  # the daemons were waiting for a lull to finish it
            self.check_reports(reports := self.daemons.once())
            if re.search(KEEPS_OLDER_OUT, str(reports)):
                self.daemons.once()  # a refused step reserves one more fragment id
            self.check_table()
        head, reports = self.audit.head(), self.daemons.once()
        self.check_reports(reports)
        # A daemon may leave its signatures for later.
        others = [report for report in reports if report["table"] != self.place.table]
        if not self.audit.only_signs_since(head) or any(report["commits"] for report in others):
            raise Violation("a quiet table needs nothing more", str(reports))
        for audit in self.audits:
            audit.check_no_orphans()

    def check_reports(self, reports: list[Any]) -> None:
        for report in reports:
            states = {column["state"] for column in report.get("columns", [])}
            if not states <= {"current", "failed_rows"} or "pylance failed" in str(report):
                raise Violation("a quiet table needs nothing more", str(report))

    def call(self, step: Step) -> dict[str, Any]:
        if step.writer == COMMAND:
            return self.daemons.edit(step)
        if step.writer == BACKFILL:
            if not self.is_control:
                return self.daemons.backfill(arrow(step.args["rows"], step.args["types"]))
            step = replace(step, writer=self.history.setting.writers[-2])
            self.may_append.discard(step.writer)
        return self.writers.call(self.place, self.model.state.plain, step)

    def can_use_same_handle(self, step: Step) -> bool:
        """A handle changes the rows of its own version, which the model does not keep."""
        if step.action == "append":
            return step.writer in self.may_append
        # After a cleanup, 0.38 would put back the files that anyone had replaced.
        return step.writer == self.has_the_rows != LANCEDB38

    def note_handles(self, step: Step) -> None:
        if step.action not in KEEP_THE_SCHEMA:
            self.may_append.clear()
        if step.action != "cleanup":
            self.has_the_rows = ""
        if step.action in ROW_WRITES and step.writer != BACKFILL:
            self.may_append.add(step.writer)
            self.has_the_rows = step.writer

    def operate(self, step: Step) -> None:
        self.tally["operations"] += 1
        request = replace(step, same_handle=step.same_handle and self.can_use_same_handle(step))
        self.tally["writes by a long-lived handle"] += request.same_handle
        if step.action == "restore":
            choice = self.versions[-step.args["back"]]
            request = replace(step, args={"version": choice[step.args["ours"] % len(choice)]})
        if step.args.get("cleanup"):
            self.check_new_versions()
        # Such a cleanup takes the files of any commit in flight, Lance's own too.
        began = time.monotonic()
        reply = {} if step.args.get("unverified") else self.call(request)
        is_old = time.monotonic() - began > (self.history.setting.keep_versions_s or math.inf)
        if (request.same_handle or is_old) and "not found" in reply.get("error", "").lower():
            self.tally["long-lived handles whose files a cleanup took"] += 1
            reply = self.call(request := replace(request, same_handle=False))
        if step.action == "refresh" and "error" in reply:
            self.has_the_rows = ""
            return  # it also gives up on a failed row or an unfilled input
        conflicted = "error" in reply and _is_conflict(reply["error"])
        if not reply or (conflicted and step.action not in ROW_WRITES):
            self.tally["maintenance calls repeated under a hold"] += conflicted
            with self.daemons.held():
                reply = self.call(request)
        if "error" in reply:
            raise Violation(f"{step.action} succeeds", f"{step}: {reply['error']}")
        self.model.apply(step)
        if self.derived:
            self.derived.follow(self.model.state.rows)
        self.note_handles(step)
        if step.action == "restore" or step.writer in (BACKFILL, COMMAND):
            self.audit.writes.add(reply["after"])
        self.tally[f"{step.action} by {step.writer}"] += 1
        if self.versions:
            first = self.versions[-1].start
            self.versions[-1] = range(first, max(first, reply["before"]) + 1)
        after = self.audit.head() if step.args.get("cleanup") else reply["after"]
        if step.args.get("cleanup"):
            self.audit.cleaned_below = after
        self.versions.append(range(after, after + 1))

    def check_once_quiet(self, tidy: bool = False) -> None:
        """A daemon that seems idle may not have heard of the last commit, so a fault must last."""
        self.daemons.thaw()
        deadline = time.monotonic() + PATIENCE_SECONDS
        seen, since = 0, 0.0
        while time.monotonic() < deadline:
            version = self.audit.head()
            if not self.daemons.are_idle() or (tidy and not self.daemons.are_tidy()):
                seen = 0
                time.sleep(0.01)
                continue
            if version != seen:
                seen, since = version, time.monotonic()
            is_last_word = self.is_control or time.monotonic() > since + LAST_WORD_SECONDS
            try:
                self.check_table()
            except Violation:
                if is_last_word and self.audit.head() == version:
                    raise
                time.sleep(0.1)
                continue
            if self.daemons.are_idle() and self.audit.head() == version:
                return
        raise Violation("the daemon comes to rest", f"it is still busy at version {seen}")

    def check_table(self) -> None:
        self.check_answers(self.check_rows())
        if self.derived:
            self.derived.check_current()

    def ask(self, reader: str, action: str, **args: Any) -> Any:
        reply = self.call(Step(action, reader, args))
        if "error" in reply:
            raise Violation("the table can be read", f"{reader}, {args}: {reply['error']}")
        return reply["result"]

    def check_rows(self) -> list[Row]:
        state = self.model.state
        rows: list[Row] = sorted(
            self.ask(self.rng.choice(self.history.setting.writers), "read"), key=lambda r: r["id"]
        )
        plain = [{k: v for k, v in row.items() if k not in state.computed} for row in rows]
        expected = [state.rows[row_id] for row_id in sorted(state.rows)]
        if plain != expected or any(row.keys() != state.types.keys() for row in rows):
            lost = [row for row in expected if row not in plain]
            extra = [row for row in plain if row not in expected]
            detail = f"{len(plain)} rows for {len(expected)}; missing {lost[:3]}, found {extra[:3]}"
            raise Violation("no acknowledged write is lost", detail)
        wrong = [each for row in rows for each in state.wrong_values(row)]
        if wrong and not self.is_control:
            raise Violation("every value is right", "; ".join(wrong[:3]))
        return rows

    def check_answers(self, rows: list[Row]) -> None:
        dataset = self.place.dataset()
        indexes = [(i.index_type, *i.field_names) for i in dataset.describe_indices() if i.fields]
        answers = dict(pair for _, column in indexes for pair in self.filters(column, rows))
        for reader in self.history.setting.writers if answers else ():
            found = self.ask(reader, "find", filters=list(answers))
            self.tally["indexed answers"] += len(found)
            for (where, scanned), got in zip(answers.items(), found, strict=True):
                if got != scanned:
                    missed, extra = set(scanned) - set(got), Counter(got) - Counter(scanned)
                    detail = f"{reader}, {where}: misses {missed}, adds {[*extra]}; {indexes}"
                    raise Violation("every indexed answer equals a scan", detail)
        for column in (column for kind, column in indexes if kind == "Inverted"):
            self.check_text_search(column, rows)

    def check_text_search(self, column: str, rows: list[Row]) -> None:
        """Every value is one word. Those that rows no longer have must find nothing."""
        state, reader = self.model.state, self.rng.choice(self.history.setting.writers)
        words = {row[column] for row in rows}.union(
            *(p.get(column, ()) for p in state.past.values())
        )
        for word in self.rng.sample(sorted(words - {None}), min(4, len(words - {None}))):
            scanned = [row["id"] for row in rows if (row[column] or "").lower() == word.lower()]
            self.tally["indexed answers"] += 1
            if (got := self.ask(reader, "search", column=column, word=word)) != scanned:
                detail = f"{reader}, {word!r} in {column}: {got} for {scanned}"
                raise Violation("every indexed answer equals a scan", detail)

    def filters(self, column: str, rows: list[Row]) -> Iterator[tuple[str, list[int]]]:
        """Yields filters with their answers. The two ranges together must find every value."""
        values = {row["id"]: row[column] for row in rows if row[column] is not None}
        yield f"{column} IS NULL", [row["id"] for row in rows if row[column] is None]
        yield f"{column} IS NOT NULL", list(values)
        if values:
            pivot = self.rng.choice(list(values.values()))
            yield f"{column} = {sql(pivot)}", [i for i, v in values.items() if v == pivot]
            yield f"{column} < {sql(pivot)}", [i for i, v in values.items() if v < pivot]
            yield f"{column} > {sql(pivot)}", [i for i, v in values.items() if v > pivot]


def _is_conflict(error: str) -> bool:
    return "commit conflict" in error.lower() or "incompatible transaction" in error.lower()
