"""The binary's JSON documents as typed objects. Attributes have the names of the JSON keys."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

State = Literal["current", "pending", "failed_rows", "differs", "blocked", "error"]

_T = TypeVar("_T")


def parse(kind: type[_T], document: Mapping[str, Any], **parts: Any) -> _T:
    """Makes a dataclass from the keys that it knows; `parts` are the ones parsed already."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    known = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in document.items()
        if key in names and value is not None
    }
    return kind(**(known | parts))


@dataclass(frozen=True)
class FailedRow:
    """A row that stays null, and why."""

    row_address: int
    error: str = ""


@dataclass(frozen=True)
class ColumnReport:
    """Where a computed column stands, and what the call did for it."""

    name: str
    state: State
    reason: str = ""
    """Why it is blocked."""
    definition: str = ""
    change: str = ""
    """What a dry run would do to the definition."""
    contract: str = ""
    rows_computed: int = 0
    rows_written: int = 0
    rows_pending: int = 0
    estimated: bool = False
    """Whether `rows_pending` is only an upper bound."""
    lag_seconds: float = 0
    rows_failed: int = 0
    rows_waiting: int = 0
    """Rows that are null because a computed input failed."""
    rows_filtered: int = 0
    """Rows that are null because they are outside a `where`."""
    failures: tuple[FailedRow, ...] = ()
    """The first failed rows. `errors` lists them all."""


@dataclass(frozen=True)
class IndexReport:
    """How much of its table an index covers."""

    name: str
    state: State
    column: str = ""
    kind: str = ""
    kept: bool = False
    """Whether lancekeeper keeps it current."""
    reason: str = ""
    rows_indexed: int = 0
    rows_unindexed: int = 0
    needs_rebuild: bool = False
    """Whether it was trained on an earlier version of its column's function."""


@dataclass(frozen=True)
class UpkeepStep:
    """A piece of upkeep that is due or done."""

    action: str
    """`compact`, `extend`, `create`, `retrain` or `clean`."""
    reason: str = ""
    index: str = ""
    bytes: int = 0


@dataclass(frozen=True)
class UpkeepReport:
    """A table's fragments, index segments and old versions."""

    state: State
    on: bool = False
    reason: str = ""
    """Why it is blocked."""
    advice: str = ""
    """Why upkeep would help, if it is off."""
    fragments: int = 0
    rows_deleted: int = 0
    segments: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The count for each index."""
    old_versions: int = 0
    old_bytes: int = 0
    """What the newest version does not need. `status` finds it."""
    due: tuple[UpkeepStep, ...] = ()
    done: tuple[UpkeepStep, ...] = ()


@dataclass(frozen=True)
class TableReport:
    """Where a table stands. Its state is the worst of its columns' and kept indexes'."""

    table: str
    state: State
    reason: str = ""
    """Why the whole table is blocked, or its pass broke off."""
    version: int = 0
    namespace: tuple[str, ...] = ()
    name: str = ""
    commits: int = 0
    unfinished: bool = False
    """Whether other writers superseded some of the work, so that another call is needed."""
    columns: tuple[ColumnReport, ...] = ()
    indexes: tuple[IndexReport, ...] = ()
    upkeep: UpkeepReport | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `refresh`, `status` or `wait`. It prints as a table, also in a notebook."""

    tables: tuple[TableReport, ...]
    passed_over: Mapping[str, str]
    """The reason for each table of a database that was skipped."""
    json: Mapping[str, Any] = field(compare=False)
    """The whole document, with the keys that have no attribute."""

    @property
    def current(self) -> bool:
        """Whether nothing is pending, failed or blocked."""
        return all(table.state == "current" for table in self.tables)

    def column(self, name: str) -> ColumnReport:
        """Returns the column of this name. Raises KeyError unless exactly one table has it."""
        found = [c for table in self.tables for c in table.columns if c.name == name]
        if len(found) != 1:
            raise KeyError(f"{len(found)} tables have a computed column {name!r}; see .tables")
        return found[0]

    def __repr__(self) -> str:
        lines = []
        for heading, rows in self._sections():
            lines.append(heading)
            widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def cells(tag: str, row: list[str]) -> str:
            return "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in row)

        parts = []
        for heading, rows in self._sections():
            parts.append(f"<p><b>{html.escape(heading)}</b></p>")
            if rows:
                body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows[1:])
                head = f"<tr>{cells('th', rows[0])}</tr>"
                parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        return "".join(parts)

    def _sections(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Yields a heading for each table, and its rows of cells under a header."""
        if not self.tables:
            yield "No tables found.", []
        for table in self.tables:
            header = ["name", "state", "written", "pending", "failed", "note"]
            rows = [*map(_column_cells, table.columns), *map(_index_cells, table.indexes)]
            if (u := table.upkeep) and (
                note := u.reason or u.advice or (u.due and u.due[0].reason)
            ):
                rows.append(["upkeep", u.state, "", "", "", note])
            summary = table.reason or f"version {table.version}"
            yield (
                _printable(f"{table.table}: {table.state}, {summary}"),
                [list(map(_printable, row)) for row in [header, *rows]] if rows else [],
            )
        for location, reason in self.passed_over.items():
            yield _printable(f"{location}: passed over: {reason}"), []


def _column_cells(c: ColumnReport) -> list[str]:
    pending = f"{'up to ' if c.estimated else ''}{c.rows_pending:,}"
    note = c.reason or (c.failures[0].error if c.failures else c.change)
    return [c.name, c.state, f"{c.rows_written:,}", pending, f"{c.rows_failed:,}", note]


def _index_cells(i: IndexReport) -> list[str]:
    note = i.reason or f"{i.kind} index on {i.column}"
    return [i.name, i.state, "", f"{i.rows_unindexed:,}", "", note]


def _printable(text: str) -> str:
    """Escapes what could steer a terminal, as names and messages come from tables."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def parse_report(document: Mapping[str, Any]) -> Report:
    def column(c: Mapping[str, Any]) -> ColumnReport:
        failures = tuple(parse(FailedRow, row) for row in c.get("failures", ()))
        return parse(ColumnReport, c, failures=failures)

    def upkeep(u: Mapping[str, Any]) -> UpkeepReport:
        steps = {
            key: tuple(parse(UpkeepStep, s) for s in u.get(key, ())) for key in ("due", "done")
        }
        return parse(UpkeepReport, u, **steps)

    def table(t: Mapping[str, Any]) -> TableReport:
        indexes = tuple(parse(IndexReport, index) for index in t.get("indexes") or ())
        columns = tuple(map(column, t.get("columns") or ()))
        return parse(
            TableReport,
            t,
            columns=columns,
            indexes=indexes,
            upkeep=t.get("upkeep") and upkeep(t["upkeep"]),
        )

    passed_over = {each["table"]: each["reason"] for each in document.get("passed_over", ())}
    return Report(tuple(map(table, document["tables"])), passed_over, document)


@dataclass(frozen=True)
class Change:
    """The result of `declare`, `drop` or `recompute`."""

    table: str
    version: int
    columns: tuple[str, ...] = ()
    """The columns that were affected."""
    rows: int = 0
    """The rows that `recompute` marked."""


@dataclass(frozen=True)
class BackfillReport:
    """The result of `backfill`."""

    table: str
    version: int
    columns: Mapping[str, str]
    """The type of each column that was added or updated."""
    rows_matched: int
    source_rows: int
    source_rows_unmatched: int
    unmatched: tuple[str, ...] = ()
    """The first source rows that matched nothing."""
    dry_run: bool = False
    refreshed: Report | None = None
    """The pass over the computed columns that follow the updated ones, if there was one."""
