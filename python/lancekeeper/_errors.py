"""The exceptions. Their reasons are the binary's own words."""

from __future__ import annotations

from ._reports import Report


class Error(Exception):
    """A call failed, as on an I/O error or a missing table. The base of our other exceptions.

    Attributes:
        reason: What went wrong.
        remedy: What to do about it.
        table: The location of the table or the database, if one is concerned.
        column: The column's name, if one is concerned.
        report: Where the tables stood, if the call got that far.
    """

    # Shown in tracebacks, and used by pickle.
    __module__ = "lancekeeper"

    def __init__(
        self,
        reason: str,
        *,
        remedy: str = "",
        table: str | None = None,
        column: str | None = None,
        report: Report | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy
        self.table = table
        self.column = column
        self.report = report

    def __str__(self) -> str:
        subject = [self.table, self.column and f"column {self.column!r}"]
        problem = ": ".join(filter(None, [*subject, self.reason]))
        return f"{problem}\n{self.remedy}".rstrip()


class UsageError(Error, ValueError):
    """The arguments, the config or an expression are wrong, or do not fit the table."""

    __module__ = "lancekeeper"


class BlockedError(Error):
    """lancekeeper refuses a column or a table until its cause is removed."""

    __module__ = "lancekeeper"


class WaitTimeoutError(Error, TimeoutError):
    """Rows were still pending at the end of `wait`'s timeout."""

    __module__ = "lancekeeper"
