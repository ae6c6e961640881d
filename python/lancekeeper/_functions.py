"""What a function column's code raises and returns. The worker knows these classes by name."""

from __future__ import annotations

from datetime import timedelta


class Retry(Exception):
    """Raise it in a function if the call should be tried later. It never fails a row.

    Attributes:
        after: How long to make no call, in seconds or as a timedelta. Calls slow down either way.
    """

    __module__ = "lancekeeper"

    def __init__(self, after: float | timedelta | None = None) -> None:
        super().__init__(after)
        self.after = after

    def __str__(self) -> str:
        return "try later" if self.after is None else f"try again after {self.after}"


class RowError(Exception):
    """Return it from a function in place of one bad row's value. The row fails with the message."""

    __module__ = "lancekeeper"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
