"""Asks LanceDB 0.40, the last release that refreshes columns, about a table on S3."""

import json
from collections.abc import Mapping

from harness.judges import run_under

CHECK = """
import json, sys, lancedb
database, name, column, options = sys.argv[1:]
table = lancedb.connect(database, storage_options=json.loads(options)).open_table(name)
version = table.version
assert table.refresh_column(column).rows_filled == 0
assert table.version == version
"""


def check_signed(database: str, name: str, column: str, options: Mapping[str, str]) -> None:
    """Fails unless LanceDB takes the column for current."""
    run_under("lancedb40", CHECK, database, name, column, json.dumps(options))
