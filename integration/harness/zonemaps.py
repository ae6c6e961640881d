"""Makes zone maps with pylance, looks inside them, and compares filters through them with scans."""

import random
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
from lance import LanceOperation
from lance.bitmap import Bitmap
from lance.file import LanceFileReader
from lance.fragment import write_fragments
from lance.indices import IndexConfig

from harness.binary import ROOT
from harness.judges import run_under
from harness.tables import Columns, Database, Table, numbered

ROWS_PER_ZONE = 4
TIME_TYPES = {pa.time32("s"): "Time32(Second)", pa.time64("us"): "Time64(Microsecond)"}
SAMPLES = ROOT / "seed" / "testdata"

ADD_ZONE_MAP = f"""
import sys, lance
from lance.indices import IndexConfig
parameters = dict(rows_per_zone={ROWS_PER_ZONE}, use_seeds=True)
config = IndexConfig(index_type="zonemap", parameters=parameters)
lance.dataset(sys.argv[1]).create_scalar_index(sys.argv[2], config)
"""


def add_zone_map(table: Table, column: str, **parameters: Any) -> None:
    parameters = {"rows_per_zone": ROWS_PER_ZONE, "use_seeds": True} | parameters
    config = IndexConfig(index_type="zonemap", parameters=parameters)
    table.dataset().create_scalar_index(column, config, name=f"{column}_idx")


def add_old_zone_map(table: Table, column: str) -> None:
    """Has pylance 14 make it, so that its index version is 0."""
    run_under("lancedb40", ADD_ZONE_MAP, table, column)


def rewrite_entry(table: Table, column: str, **changes: Any) -> None:
    """Changes what the manifest says of an index that the last commit has made."""
    dataset = table.dataset()
    (old,) = table.operations_after(table.version - 1)[0].new_indices
    assert old.name == f"{column}_idx"
    change = LanceOperation.CreateIndex([replace(old, **changes)], [old])
    dataset.commit(table.path, change, read_version=dataset.version)


def append_without_seeds(table: Table, columns: Columns) -> None:
    """Writes the fragment for a table that has no zone map, and commits it with ids below 0."""
    dataset = table.dataset()
    rows = numbered(columns, -len(pa.table(columns)))
    fragments = write_fragments(
        rows, table.path / "apart", mode="create", data_storage_version=dataset.data_storage_version
    )
    shutil.copytree(table.path / "apart" / "data", table.path / "data", dirs_exist_ok=True)
    shutil.rmtree(table.path / "apart")
    dataset.commit(table.path, LanceOperation.Append(fragments), read_version=dataset.version)


def append_with_pylance(table: Table, columns: Columns) -> None:
    """Unlike LanceDB 0.40's, its seeds have bounds for decimals. The ids start at 1000."""
    table.dataset().insert(numbered(columns, 1000))


def sample_table(db: Database, name: str) -> Table:
    return Table(shutil.copytree(SAMPLES / f"{name}.lance", db.path / "t.lance"))


def as_of(table: Table, version: int) -> Table:
    """Returns a copy as a kill after that version would have left it, unnamed files included."""
    copy = table.copy()
    for manifest in (copy.path / "_versions").glob("*.manifest"):
        number = int(manifest.stem)
        if min(number, 2**64 - 1 - number) > version:
            manifest.unlink()
    (copy.path / "_versions" / "latest_version_hint.json").unlink(missing_ok=True)
    assert copy.version == version
    return copy


def segments(table: Table, column: str) -> list[Any]:
    found = [each for each in table.dataset().describe_indices() if each.name == f"{column}_idx"]
    return [segment for index in found for segment in index.segments]


def versions(table: Table, column: str) -> list[int]:
    return [segment.index_version for segment in segments(table, column)]


def index_file(table: Table, column: str) -> Any:
    (segment,) = segments(table, column)
    return table.path / "_indices" / segment.uuid / "zonemap.lance"


def zones(table: Table, column: str) -> list[dict[str, str]]:
    rows = LanceFileReader(str(index_file(table, column))).read_all().to_table()
    return _as_text(rows.sort_by([("fragment_id", "ascending"), ("zone_start", "ascending")]))


def seed_of(table: Table, fragment: int, column: str) -> tuple[Any, list[int]] | None:
    """Returns the zones and the null rows of the first seed in a fragment's files."""
    for data_file in table.data_files()[fragment]:
        reader = LanceFileReader(str(table.path / "data" / data_file.path))
        pointer = (reader.metadata().schema.metadata or {}).get(f"lance.seed.{column}".encode())
        if pointer:
            seed = pa.ipc.open_file(reader.read_global_buffer(int(pointer.split(b":")[0])))
            nulls = bytes.fromhex(seed.schema.metadata[b"seed_null_bitmap"].decode())
            return _as_text(seed.read_all()), list(Bitmap._from_bytes(nulls)) if nulls else []
    return None


def _as_text(rows: pa.Table) -> list[dict[str, str]]:
    """As text, NaN equals NaN and -0 differs from 0."""
    if pa.types.is_nested(rows.schema.field("min").type):
        rows = rows.drop_columns(["min", "max"])  # placeholders, which Lance does not read
    return [{name: repr(value) for name, value in row.items()} for row in rows.to_pylist()]


def literal(value: Any, of: pa.DataType) -> str:
    match value:
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case datetime():
            return f"timestamp '{value:%Y-%m-%d %H:%M:%S.%f}'"
        case date():
            return f"date '{value}'"
        case time():
            return f"arrow_cast('{value}', '{TIME_TYPES[of]}')"
        case Decimal():
            name = f"Decimal{of.bit_width}({of.precision}, {of.scale})"
            return f"arrow_cast('{value:f}', '{name}')"
        case float() if of == pa.float16():
            return f"arrow_cast({value}, 'Float16')"
    return repr(value)


def null_filters(column: str) -> list[str]:
    return [f"{column} IS NULL", f"{column} IS NOT NULL"]


def random_filters(column: str, literals: Sequence[str], rng: random.Random) -> list[str]:
    """Returns one filter of each kind. The literals are in ascending order."""
    if not literals:
        return null_filters(column)
    low, high = (literals[at] for at in sorted(rng.choices(range(len(literals)), k=2)))
    return [
        f"{column} = {rng.choice(literals)}",
        f"{column} < {rng.choice(literals)}",
        f"{column} BETWEEN {low} AND {high}",
        f"{column} IN ({', '.join(rng.choices(literals, k=4))})",
        *null_filters(column),
    ]


def stored_literals(table: Table, column: str) -> list[str]:
    values = table.dataset().to_table(columns={"v": column})["v"]
    return [literal(value, values.type) for value in sorted(set(values.drop_null().to_pylist()))]


def _ids(rows: pa.Table) -> list[int]:
    return sorted(rows["id"].to_pylist())


def wrong_filters(table: Table, filters: Iterable[str], plan: str | None = None) -> Iterator[str]:
    """Yields what LanceDB or pylance answers otherwise than its scan, or not by such a plan."""
    dataset, handle = table.dataset(), table.open()

    def search(where: str) -> Any:
        return handle.search().where(where).select(["id"]).limit(None)

    for where in filters:
        scanner, query = dataset.scanner(columns=["id"], filter=where), search(where)
        scanned = dataset.to_table(columns=["id"], filter=where, use_scalar_index=False)
        # No index can answer the second half. Versions differ on whether -0 equals 0.
        searched = search(f"({where}) OR id * 2 = 1").to_arrow()
        for judge, got, want, explain in (
            ("pylance", scanner.to_table(), scanned, scanner.explain_plan),
            ("LanceDB", query.to_arrow(), searched, query.explain_plan),
        ):
            if _ids(got) != _ids(want):
                yield f"{judge}, {where}: {_ids(got)}, but a scan gives {_ids(want)}"
            if plan and not re.search(plan, explain()):
                yield f"{judge}, {where}: no {plan} in {explain()}"


def check_filters(table: Table, column: str, covered: bool = True) -> None:
    """An index that may cover nothing need not be in the plan."""
    filters = random_filters(column, stored_literals(table, column), random.Random(table.version))
    plan = rf"ScalarIndexQuery.*@{column}_idx" if covered else None
    assert list(wrong_filters(table, filters, plan)) == []


def optimized_copies(table: Table) -> Iterator[Table]:
    """Yields the table after each Lance has extended its indexes."""
    by_lancedb, by_pylance = table.copy(), table.copy()
    by_lancedb.compact()
    yield by_lancedb
    by_pylance.dataset().optimize.optimize_indices()
    yield by_pylance


def strings(start: int, end: int) -> Columns:
    """Returns an ascending `s` with a null in every five rows, and a plain `n` beside it."""
    values = [None if n % 5 == 3 else f"k{n:04}" for n in range(start, end)]
    return {"s": pa.array(values, pa.string()), "n": range(start, end)}
