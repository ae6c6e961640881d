"""A function for each command of the binary."""

from __future__ import annotations

import csv
import io
import json
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._config import Config, Upkeep, duration, with_upkeep
from ._daemon import config_serving
from ._errors import BlockedError, Error, UsageError, WaitTimeoutError
from ._frames import read_failed_rows, write_frame
from ._process import FAILED, OK, REMEDIES, SOMETHING_LEFT, TIMED_OUT, Outcome, Process, flags
from ._reports import BackfillReport, Change, Report, parse, parse_report
from ._targets import Located, StorageOptions, Target, is_target, locate, location_of

if TYPE_CHECKING:
    import pyarrow

_FOR_EVER = timedelta(days=100 * 365)


def declare(
    table: Target,
    /,
    replace: bool = False,
    *,
    storage_options: StorageOptions | None = None,
    **columns: str,
) -> Change:
    """Declares SQL columns, as in `declare(orders, total="price * quantity")`.

    Their rows stay null until `refresh` or a daemon fills them. Each column is a commit, in
    the order given, and the same declaration again is none.

    Args:
        replace: Change a column that has another expression. All its rows are computed again.

    Raises:
        UsageError: An expression is refused, or a name is taken. Earlier columns stay declared.
    """
    if not columns:
        raise UsageError("no column is given", remedy='Name one, as in total="price * quantity".')
    for name, sql in columns.items():
        if not isinstance(sql, str):
            remedy = "Give SQL as a string. A function goes in the config of start() or refresh()."
            raise UsageError(f"{sql!r} is not SQL", remedy=remedy, column=name)
    located = locate(table, storage_options)
    changes = [
        _change("declare", located, flags(replace=replace), [name, sql])
        for name, sql in columns.items()
    ]
    affected = dict.fromkeys(name for change in changes for name in change.columns)
    return Change(changes[-1].table, changes[-1].version, tuple(affected))


def drop(
    table: Target,
    column: str,
    *,
    cascade: bool = False,
    config: Config | None = None,
    storage_options: StorageOptions | None = None,
) -> Change:
    """Removes a computed column, with its fingerprints and indexes.

    Args:
        cascade: Also remove the columns that read it.
        config: A warning is logged if this config would bring the column back.

    Raises:
        UsageError: It is a plain column, or others depend on it.
    """
    return _change("drop", locate(table, storage_options), flags(cascade=cascade), [column], config)


def recompute(
    table: Target,
    column: str,
    *,
    where: str | None = None,
    storage_options: StorageOptions | None = None,
) -> Change:
    """Marks a column's rows, so that `refresh` or a daemon computes them again.

    Args:
        where: SQL that picks the rows. By default, all of them.
    """
    return _change("recompute", locate(table, storage_options), flags(where=where), [column])


def refresh(
    target: Target,
    config: Config | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    retry_failed: bool = False,
    upkeep: Upkeep = False,
    dry_run: bool = False,
    storage_options: StorageOptions | None = None,
) -> Report:
    """Fills whatever is behind, and returns. Failed rows and blocked columns are in the report.

    Args:
        columns: Fill only these, and the computed columns that they read.
        retry_failed: Call functions again for the rows on which they have failed.
        upkeep: Also compact fragments and bring indexes up to date, as for `start`.
        dry_run: Report what would be done, and change nothing.

    Raises:
        Error: A pass broke off, or the target does not exist.
    """
    located = locate(target, storage_options)
    options = flags(json=True, column=_names(columns), retry_failed=retry_failed, dry_run=dry_run)
    options += flags(upkeep=upkeep is True)
    outcome = Process("once", located, options, (), with_upkeep(config, upkeep)).finish()
    if not dry_run and outcome.code in (OK, SOMETHING_LEFT):
        located.show_newest()
    return _report(outcome)


def status(
    target: Target, config: Config | None = None, *, storage_options: StorageOptions | None = None
) -> Report:
    """Reports what is current, pending, failed or blocked. It only reads, and needs no daemon."""
    located = locate(target, storage_options)
    return _report(Process("status", located, flags(json=True), (), config).finish())


def wait(
    target: Target,
    columns: str | Iterable[str] | None = None,
    timeout: float | timedelta | None = 60,
    *,
    config: Config | None = None,
    storage_options: StorageOptions | None = None,
) -> Report:
    """Waits until the rows that exist now are computed, by a daemon in any process.

    A table's handle then sees them. Rows that failed are in the report.

    Args:
        columns: Wait only for these.
        timeout: In seconds. 0 checks once, and None waits for ever.
        config: Also wait until its columns, derived tables and full-text indexes exist.
            By default it is that of a daemon which this process has started on the table.

    Raises:
        WaitTimeoutError: Rows are still pending.
        BlockedError: A column or a table is blocked.
    """
    located = locate(target, storage_options)
    report = _waited(_start_waiting(located, columns, timeout, config).finish())
    located.show_newest()
    return report


async def wait_async(
    target: Target,
    columns: str | Iterable[str] | None = None,
    timeout: float | timedelta | None = 60,
    *,
    config: Config | None = None,
    storage_options: StorageOptions | None = None,
) -> Report:
    """`wait` for asyncio. It can be cancelled, and holds no thread while it waits."""
    import asyncio

    located = await asyncio.to_thread(locate, target, storage_options)
    process = _start_waiting(located, columns, timeout, config, show_progress=False)
    report = _waited(await process.finish_async())
    await asyncio.to_thread(located.show_newest)
    return report


def errors(
    table: Target,
    select: str | Iterable[str] | None = None,
    *,
    config: Config | None = None,
    storage_options: StorageOptions | None = None,
) -> pyarrow.Table:
    """Returns every failed row: its `table`, `column`, `row_address` and `error`.

    Args:
        select: Columns of the table to add, such as its key.

    Raises:
        BlockedError: A column or a table is blocked, so the list would be incomplete.
    """
    located, selected = locate(table, storage_options), _names(select)
    options = flags(json=True, select=_csv(selected))
    outcome = Process("errors", located, options, (), config).finish()
    if outcome.code != OK:
        raise outcome.error()
    return read_failed_rows(outcome.output, selected)


def backfill(
    table: Target,
    source: Target | Any,
    *,
    on: str | None = None,
    columns: str | Iterable[str] | None = None,
    update: bool = False,
    types: Mapping[str, str | pyarrow.DataType] | None = None,
    not_null: str | Iterable[str] | None = None,
    at_version: int | None = None,
    encoding: str | None = None,
    date_order: str | None = None,
    dry_run: bool = False,
    config: Config | None = None,
    storage_options: StorageOptions | None = None,
) -> BackfillReport:
    """Adds or updates columns from data that was computed elsewhere, in one commit.

    Args:
        source: A pyarrow table or reader, a pandas or polars frame, another Lance table, or
            the path of Parquet, Arrow, CSV or JSON Lines.
        on: The column that matches rows. Without it, the source's `_rowaddr` does.
        columns: Take only these from the source.
        update: Change existing columns instead of adding new ones.
        types: The types of new columns, where the source's are not wanted.
        not_null: Make these new columns non-nullable.
        at_version: The version that the row addresses came from.
        encoding: That of a text file that is not Unicode, such as "windows-1252".
        date_order: "dmy" or "mdy", for dates such as 01/02/2024 that fit both.
        dry_run: Match and convert every row, and change nothing.
        config: For the memory budget, and the functions that follow updated columns.

    Raises:
        UsageError: The source does not fit the table. Nothing has changed.
        BlockedError: The table's format cannot hold the values. Nothing has changed.
    """
    located = locate(table, storage_options)
    options = flags(
        json=True,
        on=on,
        columns=_csv(_names(columns)),
        update=update,
        type=[f"{name}={kind}" for name, kind in (types or {}).items()],
        not_null=_csv(_names(not_null)),
        at_version=at_version,
        encoding=encoding,
        date_order=date_order,
        dry_run=dry_run,
    )
    with ExitStack() as cleanup:
        if not is_target(source):
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lancekeeper-"))
            frame, source = source, Path(folder, "frame.arrow")
            write_frame(frame, source)
        elif not located.location.startswith("s3"):  # the source may have the only S3 settings
            environment = locate(source, storage_options).environment
            located = Located(located.location, table, environment)
        options.append(f"--from={location_of(source)}")
        outcome = Process("backfill", located, options, (), config).finish()
    if not outcome.output:
        raise outcome.error()
    if not dry_run:
        located.show_newest()
    document = json.loads(outcome.output)
    if untyped := document.get("untyped"):
        warnings.warn(f"left out {untyped}, which hold only nulls; state `types`", stacklevel=2)
    written = {column["name"]: column["type"] for column in document["columns"]}
    refreshed = _report(outcome) if document["tables"] else None
    return parse(BackfillReport, document, columns=written, refreshed=refreshed)


def _change(
    command: str,
    table: Located,
    options: list[str],
    operands: Sequence[str],
    config: Config | None = None,
) -> Change:
    """Runs a command whose first operand is the column that it changes."""
    outcome = Process(command, table, [*options, "--json"], operands, config).finish()
    if outcome.code != OK:
        raise outcome.error(column=operands[0])
    table.show_newest()
    return parse(Change, json.loads(outcome.output))


def _report(outcome: Outcome) -> Report:
    if not outcome.output or outcome.code not in (OK, FAILED, SOMETHING_LEFT, TIMED_OUT):
        raise outcome.error()
    report = parse_report(json.loads(outcome.output))
    for table in report.tables:
        if table.state == "error":
            raise Error(table.reason, remedy=REMEDIES[Error], table=table.table, report=report)
    if outcome.code == FAILED:
        raise outcome.error()
    return report


def _start_waiting(
    target: Located,
    columns: str | Iterable[str] | None,
    timeout: float | timedelta | None,
    config: Config | None,
    show_progress: bool = True,
) -> Process:
    limit = duration(_FOR_EVER if timeout is None else timeout)
    options = flags(json=True, column=_names(columns), timeout=limit)
    config = config_serving(target.location) if config is None else config
    return Process("wait", target, options, (), config, show_progress=show_progress)


def _waited(outcome: Outcome) -> Report:
    """Returns the report of `wait`, unless rows are left that it was to wait for."""
    report = _report(outcome)
    columns = [(table.table, c) for table in report.tables for c in table.columns]
    blocked: list[tuple[str, str | None, str]] = [
        *((t.table, None, t.reason) for t in report.tables if t.state == "blocked" and t.reason),
        *((table, c.name, c.reason) for table, c in columns if c.state == "blocked"),
    ]
    if blocked and outcome.code != OK:
        table, column, reason = blocked[0]
        remedy = REMEDIES[BlockedError]
        raise BlockedError(reason, remedy=remedy, table=table, column=column, report=report)
    if outcome.code == TIMED_OUT:
        pending = ((table, c.name) for table, c in columns if c.rows_pending)
        table, column = next(pending, (outcome.location, None))
        reason = outcome.complaint.partition(". Is a daemon running?")[0]  # the rest names commands
        remedy = "Is a daemon running? Call start() or refresh(), or allow a longer timeout."
        raise WaitTimeoutError(reason, remedy=remedy, table=table, column=column, report=report)
    return report


def _names(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _csv(names: list[str]) -> str | None:
    """Joins names for a flag that takes a list, which the binary reads as a line of CSV."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue() or None
