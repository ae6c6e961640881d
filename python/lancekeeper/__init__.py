"""Keeps what is derived from Lance and LanceDB tables current.

    lancekeeper.declare(orders, total="price * quantity")
    with lancekeeper.start(db):
        orders.add([{"price": 1.0, "quantity": 3}])
        lancekeeper.wait(orders)

Each call runs the `lancekeeper` binary that was installed with this package.

A `target` is a path, a LanceDB connection or table, or a pylance dataset. S3 settings are
read from it where it has them, and `storage_options` adds to them. A `config` is the path of
a config file, or a dict with the same keys. The log goes to the logger `lancekeeper`.
"""

from ._commands import (
    backfill,
    declare,
    drop,
    errors,
    recompute,
    refresh,
    status,
    wait,
    wait_async,
)
from ._config import Config
from ._daemon import Daemon, start
from ._errors import BlockedError, Error, UsageError, WaitTimeoutError
from ._functions import Retry, RowError
from ._registry import embed
from ._reports import (
    BackfillReport,
    Change,
    ColumnReport,
    FailedRow,
    IndexReport,
    Report,
    State,
    TableReport,
    UpkeepReport,
    UpkeepStep,
)
from ._targets import Target

__all__ = [
    "BackfillReport",
    "BlockedError",
    "Change",
    "ColumnReport",
    "Config",
    "Daemon",
    "Error",
    "FailedRow",
    "IndexReport",
    "Report",
    "Retry",
    "RowError",
    "State",
    "TableReport",
    "Target",
    "UpkeepReport",
    "UpkeepStep",
    "UsageError",
    "WaitTimeoutError",
    "backfill",
    "declare",
    "drop",
    "embed",
    "errors",
    "recompute",
    "refresh",
    "start",
    "status",
    "wait",
    "wait_async",
]
