"""Whatever LanceDB writes, we read, and write back so that LanceDB reads the same."""

import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.tables import Database, Layout

ROWS = 5000
WORDS = ["", "lance", "Straße", "表", "column keeper", "🙂"]


def integers(bits, signed=True):
    low = -(2 ** (bits - 1)) if signed else 0
    return lambda rng: rng.randrange(low, low + 2**bits)


def sentence(rng, words=8):
    return " ".join(rng.choices(WORDS, k=words)) + str(rng.randrange(10**6))


def floats(rng, count):
    return [rng.random() for _ in range(count)]


def maybe(rng, value):
    return None if rng.random() < 0.2 else value


def list_of(element):
    return lambda rng: [maybe(rng, element(rng)) for _ in range(rng.randrange(5))]


def point(rng):
    return {"n": maybe(rng, rng.randrange(100)), "s": maybe(rng, sentence(rng, 2))}


POINT = pa.struct({"n": pa.int32(), "s": pa.string()})

# The values vary as well as the types, because LanceDB picks an encoding by looking at them.
CASES = {
    "null": (pa.null(), lambda rng: None),
    "bool": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "int8": (pa.int8(), integers(8)),
    "uint16": (pa.uint16(), integers(16, signed=False)),
    "int32": (pa.int32(), integers(32)),
    "uint64": (pa.uint64(), integers(64, signed=False)),
    "small int64": (pa.int64(), integers(11, signed=False)),
    "runs of int64": (pa.int64(), lambda rng: 7 if rng.random() < 0.99 else -1),
    "constant int32": (pa.int32(), lambda rng: 5),
    "float16": (pa.float16(), lambda rng: rng.randrange(1000) / 4),
    "float32": (pa.float32(), lambda rng: rng.random()),
    "float64": (pa.float64(), lambda rng: rng.gauss(0, 1e9)),
    "date32": (pa.date32(), integers(15)),
    "time64": (pa.time64("us"), integers(36, signed=False)),
    "timestamp": (pa.timestamp("ns"), integers(60)),
    "zoned timestamp": (pa.timestamp("us", "Europe/Paris"), integers(50)),
    "duration": (pa.duration("ms"), integers(40)),
    "decimal128": (pa.decimal128(20, 4), lambda rng: Decimal(integers(60)(rng)).scaleb(-4)),
    "decimal256": (pa.decimal256(50, 2), lambda rng: Decimal(integers(80)(rng)).scaleb(-2)),
    "few strings": (pa.string(), lambda rng: rng.choice(WORDS)),
    "constant string": (pa.string(), lambda rng: "same"),
    "sentences": (pa.string(), sentence),
    "long strings": (pa.string(), lambda rng: sentence(rng, 60)),
    "large_string": (pa.large_string(), sentence),
    "binary": (pa.binary(), lambda rng: rng.randbytes(rng.randrange(40))),
    "large_binary": (
        pa.large_binary(),
        lambda rng: rng.randbytes(70_000 if rng.random() < 0.002 else 300),
    ),
    "fixed binary": (pa.binary(16), lambda rng: rng.randbytes(16)),
    "short vector": (pa.list_(pa.float32(), 4), lambda rng: floats(rng, 4)),
    "long vector": (pa.list_(pa.float32(), 96), lambda rng: floats(rng, 96)),
    "list": (pa.list_(pa.int32()), list_of(integers(10))),
    "large list of strings": (pa.large_list(pa.string()), list_of(sentence)),
    "list of lists": (pa.list_(pa.list_(pa.int64())), list_of(list_of(integers(40)))),
    "struct": (POINT, point),
    "list of structs": (pa.list_(POINT), list_of(point)),
    "dictionary": (pa.dictionary(pa.int32(), pa.string()), lambda rng: sentence(rng, 1)),
    "narrow dictionary": (pa.dictionary(pa.int8(), pa.string()), lambda rng: rng.choice(WORDS)),
    "dictionary of numbers": (pa.dictionary(pa.uint16(), pa.int64()), integers(9)),
    "list of dictionaries": (
        pa.list_(pa.dictionary(pa.int16(), pa.string())),
        list_of(lambda rng: rng.choice(WORDS)),
    ),
    "map": (
        pa.map_(pa.string(), pa.int32()),
        lambda rng: [(word, maybe(rng, 7)) for word in rng.sample(WORDS, rng.randrange(4))],
    ),
    "nested struct": (
        pa.struct({"at": POINT, "tags": pa.list_(pa.int32())}),
        lambda rng: {"at": maybe(rng, point(rng)), "tags": maybe(rng, list_of(integers(8))(rng))},
    ),
}


def formats_for(case):
    """Format 2.0 cannot store a null struct."""
    if case == "map":
        return ["2.2"]
    return ["2.1", "2.2"] if "struct" in case else ["2.0", "2.1", "2.2"]


def same_values(rows):
    """Dictionaries may number the same values differently."""
    return rows["copy"].equals(rows["v"]) or (
        "dictionary" in str(rows["v"].type) and rows["copy"].to_pylist() == rows["v"].to_pylist()
    )


@pytest.mark.parametrize(
    ("case", "file_format"),
    [(case, each) for case in CASES for each in formats_for(case)],
)
def test_column_is_copied_exactly(keeper, tmp_path, case, file_format):
    arrow_type, value = CASES[case]
    rng = random.Random(case)
    dense = pa.array([value(rng) for _ in range(ROWS)], arrow_type)
    some_null = dense.take(pa.array([maybe(rng, row) for row in range(ROWS)]))
    db = Database(tmp_path / "db", Layout(file_format, False, True))
    table = db.create({"v": dense}, {"copy": "v"})
    table.append({"v": some_null})
    # LanceDB 0.38 cannot append nulls whose dictionary is empty.
    nulls = dense.take(pa.nulls(3, pa.int32())) if "dictionary" in case else pa.nulls(3, arrow_type)
    table.append({"v": nulls})
    table.delete(f"id > {ROWS} AND id % 97 = 0")

    keeper.once(table)

    rows = table.open().to_arrow()
    assert same_values(rows)
    # Taking rows goes through another part of LanceDB's reader than scanning does.
    taken = table.dataset().take([0, 1023, 1024, ROWS - 1, ROWS + 1, len(rows) - 1])
    assert same_values(taken)
    keeper.forget()
    with table.untouched():
        keeper.once(table)


@pytest.mark.parametrize("file_format", ["2.0", "2.1", "2.2"])
def test_json_is_copied_as_its_text(keeper, tmp_path, file_format):
    """LanceDB itself cannot fill a bare copy of a JSON column."""
    rng = random.Random(file_format)
    texts = [maybe(rng, json.dumps(list_of(point)(rng))) for _ in range(ROWS)]
    db = Database(tmp_path / "db", Layout(file_format, False, True))
    table = db.create({"v": pa.array(texts, pa.json_())}, {"copy": "CAST(v AS STRING)"})

    keeper.once(table)

    assert table.values("copy") == table.values("v")
    taken = table.dataset().take([0, 1024, ROWS - 1], columns=["id", "copy"]).to_pydict()
    assert taken["copy"] == [table.values("v")[row] for row in taken["id"]]


def test_inputs_in_different_files_with_pages_of_different_lengths(keeper, db):
    table = db.create({"x": range(300_000)}, {})
    table.open().add_columns({"s": "concat(repeat('ab', x % 80), cast(x as string))"})
    table.declare({"c": "length(s) + x"})

    keeper.once(table)

    assert table.open().count_rows("c = length(s) + x") == 300_000
