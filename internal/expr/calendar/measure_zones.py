"""Writes zones.txt.gz: the UTC offsets that the installed LanceDB gives every zone.

A line is the names that share a history, a tab, the first offset, and then for
each change the seconds since the one before (or since 1970) and the new offset.
"""

import gzip
import pathlib
import zoneinfo
from collections.abc import Iterator
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa

# No zone changes before 1840, after 2099, or twice in a day.
DAYS = np.arange(np.datetime64("1840", "s"), np.datetime64("2101", "s"), 86400).astype(np.int64)
NOT_ZONES = {"Factory", "localtime"}

db = lancedb.connect("memory://")


def table_of(columns: dict[str, Any]) -> Any:
    return db.create_table("instants", pa.table(columns), mode="overwrite")


def offsets(table: Any, column_of_zone: dict[str, str]) -> Any:
    select = {
        f"z{i}": f"to_unixtime(to_local_time(from_unixtime({column}, '{zone}'))) - {column}"
        for i, (zone, column) in enumerate(column_of_zone.items())
    }
    found = table.search().select(select).limit(None).to_arrow()
    return np.array([found[name].to_numpy() for name in select])


def histories(zones: list[str]) -> Iterator[str]:
    """Finds the days on which each zone changes, then bisects them all at once."""
    days = table_of({"t": DAYS})
    first, changes = [], []
    for zone in zones:
        (daily,) = offsets(days, {zone: "t"})
        first.append(daily[0])
        changes.append([(DAYS[i], daily[i + 1]) for i in np.flatnonzero(np.diff(daily))])
    padded = np.zeros((len(zones), max(map(len, changes)), 2), np.int64)
    for row, found in zip(padded, changes, strict=True):
        row[: len(found)] = np.reshape(found, (-1, 2))
    before, new = padded[..., 0], padded[..., 1]
    after = before + 86400
    while (after - before).max() > 1:
        middle = (before + after) // 2
        table = table_of({f"t{i}": row for i, row in enumerate(middle)})
        changed = offsets(table, {zone: f"t{i}" for i, zone in enumerate(zones)}) == new
        before, after = np.where(changed, before, middle), np.where(changed, middle, after)
    for i, found in enumerate(changes):
        steps = np.column_stack([np.diff(after[i], prepend=0), new[i]])[: len(found)]
        yield " ".join(map(str, [first[i], *steps.flat]))


def main() -> None:
    zones = sorted(zoneinfo.available_timezones() - NOT_ZONES)
    names: dict[str, list[str]] = {}
    for zone, history in zip(zones, histories(zones), strict=True):
        names.setdefault(history, []).append(zone)
    text = "".join(f"{' '.join(same)}\t{history}\n" for history, same in names.items())
    pathlib.Path(__file__).with_name("zones.txt.gz").write_bytes(
        gzip.compress(text.encode(), mtime=0)
    )


if __name__ == "__main__":
    main()
