"""The document that `--json` prints. An unknown or missing key fails the test."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Failure:
    row_address: int
    fragment: int
    offset: int
    error: str


@dataclass(frozen=True)
class PlannedFragment:
    fragment: int
    rows: int
    reason: str


@dataclass(frozen=True)
class ColumnReport:
    name: str
    state: str
    rows_computed: int
    rows_written: int
    fragments_written: int
    rows_failed: int
    rows_waiting: int
    rows_pending: int
    lag_seconds: float = 0
    estimated: bool = False
    last_fill: str = ""
    rows_checked: int = 0
    rows_differing: int = 0
    differences: list[Failure] = field(default_factory=list)
    contract: str = ""
    definition: str = ""
    change: str = ""
    function_version: str = ""
    next_function_version: str = ""
    rows_reused: int = 0
    rows_filtered: int = 0
    rows_checkpointed: int = 0
    rows_per_second: float = 0
    seconds_left: float = 0
    reason: str = ""
    failures: list[Failure] = field(default_factory=list)
    plan: list[PlannedFragment] = field(default_factory=list)


@dataclass(frozen=True)
class IndexReport:
    name: str
    column: str
    kind: str
    kept: bool
    state: str
    rows_indexed: int
    rows_unindexed: int
    fragments_harvested: int
    fragments_scanned: int
    needs_rebuild: bool = False
    reason: str = ""
    rows_checked: int = 0
    rows_differing: int = 0
    differences: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class UpkeepStep:
    action: str
    reason: str
    bytes: int
    index: str = ""
    waits: str = ""
    running: bool = False
    time: str = ""


@dataclass(frozen=True)
class UpkeepReport:
    on: bool
    state: str
    fragments: int
    rows_deleted: int
    reason: str = ""
    advice: str = ""
    segments: dict[str, int] = field(default_factory=dict)
    old_versions: int = 0
    old_bytes: int = 0
    due: list[UpkeepStep] = field(default_factory=list)
    done: list[UpkeepStep] = field(default_factory=list)
    last: UpkeepStep | None = None
    commits: int = 0
    steps_lost: int = 0


@dataclass(frozen=True)
class TableReport:
    table: str
    state: str
    version: int
    commits: int
    conflicts: int
    rows_wasted: int
    columns: dict[str, ColumnReport]
    indexes: dict[str, IndexReport] = field(default_factory=dict)
    unfinished: bool = False
    reason: str = ""
    namespace: list[str] = field(default_factory=list)
    name: str = ""
    upkeep: UpkeepReport | None = None

    @property
    def reasons(self) -> str:
        """Everything said against the table or any of its columns."""
        return "\n".join([self.reason, *(column.reason for column in self.columns.values())])


@dataclass(frozen=True)
class PassedOver:
    table: str
    reason: str


@dataclass(frozen=True)
class Report:
    format: int
    tables: list[TableReport]
    dry_run: bool = False
    passed_over: list[PassedOver] = field(default_factory=list)

    def table(self, name: str = "t") -> TableReport:
        (found,) = (table for table in self.tables if Path(table.table).stem == name)
        return found

    def column(self, name: str) -> ColumnReport:
        """Returns a column of the only table."""
        (table,) = self.tables
        return table.columns[name]


def parse_report(text: str) -> Report:
    raw = json.loads(text)
    raw["tables"] = [_table(table) for table in raw.get("tables", [])]
    raw["passed_over"] = [PassedOver(**table) for table in raw.get("passed_over", [])]
    return Report(**raw)


def _table(raw: dict[str, Any]) -> TableReport:
    raw["columns"] = {column["name"]: _column(column) for column in raw.get("columns", [])}
    raw["indexes"] = {index["name"]: _index(index) for index in raw["indexes"]}
    if upkeep := raw.get("upkeep"):
        for steps in ("due", "done"):
            upkeep[steps] = [UpkeepStep(**step) for step in upkeep.get(steps, [])]
        upkeep["last"] = upkeep.get("last") and UpkeepStep(**upkeep["last"])
        raw["upkeep"] = UpkeepReport(**upkeep)
    return TableReport(**raw)


def _index(raw: dict[str, Any]) -> IndexReport:
    raw["differences"] = [Failure(**row) for row in raw.get("differences", [])]
    return IndexReport(**raw)


def _column(raw: dict[str, Any]) -> ColumnReport:
    for rows in ("failures", "differences"):
        raw[rows] = [Failure(**row) for row in raw.get(rows, [])]
    raw["plan"] = [PlannedFragment(**fragment) for fragment in raw.get("plan", [])]
    return ColumnReport(**raw)
