"""Zone maps on every type: their statistics are pylance's, and filters through them are right."""

import math
import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER
from harness.judges import MAIN_JUDGE, THIS_JUDGE
from harness.zonemaps import (
    add_zone_map,
    append_with_pylance,
    append_without_seeds,
    literal,
    random_filters,
    seed_of,
    segments,
    wrong_filters,
    zones,
)

FLOATS = [-math.inf, -2.5, -0.0, 0.0, 0.5, 3.0, math.inf, math.nan]
STRINGS = ["", " ", "A", "a", "ab", "o'k", "z" * 300, "é", "\U0001f600"]
BYTES = [b"", b"\x00", b"\x00\x00", b"a", b"\x7f", b"\x80", b"\xff\xff"]
DATES = [date(1901, 2, 3), date(1969, 12, 31), date(1970, 1, 1), date(2031, 5, 6)]
INSTANTS = [datetime.combine(day, time(1, 2, 3)) for day in DATES]
TIMES = [time(0), time(1, 2, 3), time(23, 59, 59)]
DECIMALS = [Decimal(text) for text in ("-1e20", "-2.56", "-0.01", "0", "1.28", "2.56", "1e20")]
LISTS = [[], [None], [1, 2], [3]]
POINT = pa.struct({"n": pa.int32(), "s": pa.string()})


def integers(bits, signed):
    top = 2 ** (bits - signed) - 1
    return sorted({-top if signed else 0, -signed, 0, 1, top // 2, top // 2 + 1, top})


# Values are in ascending order.
TYPES = {
    "boolean": (pa.bool_(), [False, True]),
    **{f"i{n}": (pa.type_for_alias(f"int{n}"), integers(n, True)) for n in (8, 16, 32, 64)},
    **{f"u{n}": (pa.type_for_alias(f"uint{n}"), integers(n, False)) for n in (8, 16, 32, 64)},
    **{f"f{n}": (pa.type_for_alias(f"float{n}"), FLOATS) for n in (16, 32, 64)},
    "str": (pa.string(), STRINGS),
    "large_str": (pa.large_string(), STRINGS),
    "bin": (pa.binary(), BYTES),
    "large_bin": (pa.large_binary(), BYTES),
    "fixed_bin": (pa.binary(2), [b"\x00\x01", b"\x01\x00", b"ab", b"\xff\x00"]),
    "d32": (pa.date32(), DATES),
    "d64": (pa.date64(), DATES),
    "t32": (pa.time32("s"), TIMES),
    "t64": (pa.time64("us"), TIMES),
    "ts": (pa.timestamp("us"), INSTANTS),
    "ts_utc": (pa.timestamp("ms", "UTC"), INSTANTS),
    "span": (pa.duration("ms"), [timedelta(seconds=n) for n in (-5, 0, 7)]),
    "dec128": (pa.decimal128(30, 2), DECIMALS),
    "dec256": (pa.decimal256(50, 2), DECIMALS),
    "list": (pa.list_(pa.int32()), LISTS),
    "large_list": (pa.large_list(pa.int32()), LISTS),
    "vec": (pa.list_(pa.float32(), 2), [[0.0, 1.0], [-3.0, 2.0]]),
    "point": (POINT, [{"n": n, "s": s} for n in (None, -1, 5) for s in (None, "", "x")]),
}
MEMBERS = {"point.n": (pa.int32(), [-1, 0, 5]), "point.s": (pa.string(), ["", "m", "x"])}


def random_columns(rng, types=TYPES):
    """Five zones and a bit: a null one, one of the last value and nulls, and random ones."""

    def column(of, values):
        edges = [None] * 4 + [values[-1], None] * 2
        return pa.array(edges + rng.choices([*values, None], k=14), of)

    return {name: column(*typed) for name, typed in types.items()}


def check_every_type(table, rng, names):
    wrong = []
    for name in names:
        of, values = (TYPES | MEMBERS)[name]
        if pa.types.is_nested(of) or pa.types.is_duration(of):
            values = []  # Lance's SQL has no literals for them
        elif pa.types.is_floating(of):
            values = list(filter(math.isfinite, values))
        filters = random_filters(name, [literal(value, of) for value in values], rng)
        # Lance rewrites `= false` to a form for which it asks no zone map.
        plan = rf"ScalarIndexQuery.*@{name}_idx|full_filter=NOT boolean"
        if name == "f16" and THIS_JUDGE == "lancedb38":
            plan += r"|full_filter=.*Float16\("  # nor does it ask one about half floats
        wrong += wrong_filters(table, filters, plan)
    assert "\n".join(wrong) == ""


def indexed_by_pylance(table, names, **parameters):
    copy = table.copy()
    for name in names:
        add_zone_map(copy, name, **parameters)
    return copy


@pytest.mark.every_judge
def test_harvested_and_scanned_zones_of_every_type(keeper, db):
    rng, names = random.Random(1), [*TYPES, *MEMBERS]
    table = db.create_with_pylance(random_columns(rng), data_storage_version="2.1")
    table.append(random_columns(rng))
    table = indexed_by_pylance(table, names)
    append_with_pylance(table, random_columns(rng))
    append_without_seeds(table, random_columns(rng))

    report = keeper.once(table).table()

    work = {i.column: (i.fragments_harvested, i.fragments_scanned) for i in report.indexes.values()}
    # Version 1 needs the signs of NaNs, which these seeds do not tell.
    scanned = [*MEMBERS, *(["f16", "f32", "f64"] if THIS_JUDGE == MAIN_JUDGE else [])]
    assert work == dict.fromkeys(TYPES, (1, 1)) | dict.fromkeys(scanned, (0, 2))
    assert report.commits == 1
    rebuilt = indexed_by_pylance(table, names)
    assert {n: zones(table, n) for n in names} == {n: zones(rebuilt, n) for n in names}
    check_every_type(table, rng, names)
    keeper.call("verify", table)

    table.append(random_columns(rng))
    table.delete("id % 7 = 0")
    by_pylance = table.copy()
    by_pylance.dataset().optimize.optimize_indices()
    # Up to 0.40, LanceDB's optimize fails to rebuild a member's zone map, whoever made it.
    for name in MEMBERS:
        table.dataset().drop_index(f"{name}_idx")
    table.compact()
    for optimized, indexed in ((by_pylance, names), (table, TYPES)):
        check_every_type(optimized, rng, indexed)
        assert keeper.once(optimized).table().commits == 0


@pytest.mark.every_judge
def test_created_zone_maps_of_every_type(keeper, db):
    keeper.configure(f"defaults: {{zone_maps: [{', '.join(TYPES)}]}}")
    rng = random.Random(2)
    table = db.create(random_columns(rng), {})
    table.append(random_columns(rng))
    theirs = indexed_by_pylance(table, TYPES, rows_per_zone=8192, use_seeds=None)

    assert keeper.once(table).table().commits == 1

    assert {n: zones(table, n) for n in TYPES} == {n: zones(theirs, n) for n in TYPES}
    check_every_type(table, rng, TYPES)
    more = random_columns(rng)
    seeded = []
    for each in (table, theirs):
        each.append(more)
        seeded.append([name for name in TYPES if seed_of(each, 2, name)])
    assert seeded[0] == [name for name in seeded[1] if not pa.types.is_nested(TYPES[name][0])] != []


def test_created_zone_map_lets_pylance_append_vectors(keeper, db):
    keeper.configure("defaults: {zone_maps: [v]}")
    rows = {"v": pa.array([[1, 2], [3, 4]], pa.list_(pa.field("item", pa.float32(), False), 2))}
    table = db.create_with_pylance(rows, data_storage_version="2.1")
    keeper.once(table)

    append_with_pylance(table, rows)

    assert keeper.once(table).table().indexes["v_idx"].rows_indexed == 4


def test_no_zone_map_is_created_that_would_fail_optimize(keeper, db):
    keeper.configure("defaults: {zone_maps: [v]}")
    rows = {"v": pa.array([{"n": 1}, None], pa.struct([pa.field("n", pa.int32(), False)]))}
    table = db.create_with_pylance(rows, data_storage_version="2.1")

    with table.untouched():
        index = keeper.once(table, expect=LEFT_OVER).table().indexes["v_idx"]

    assert "non-nullable member" in index.reason


def test_planted_seeds_are_those_of_pylance(keeper, db):
    rng, copies = random.Random(3), {f"c_{name}": name for name in TYPES}
    table = db.create(random_columns(rng), copies)
    keeper.once(table)
    table = indexed_by_pylance(table, [*TYPES, *copies])
    append_with_pylance(table, random_columns(rng))
    keeper.configure("defaults: {zone_maps: off}")

    keeper.once(table)

    assert {c: seed_of(table, 1, c) for c in copies} == {
        c: seed_of(table, 1, name) for c, name in copies.items()
    }
    table.dataset().optimize.optimize_indices()
    assert {c: zones(table, c) for c in copies} == {c: zones(table, n) for c, n in copies.items()}
    assert all(set(segments(table, c)[0].fragment_ids) == {0, 1} for c in copies)
