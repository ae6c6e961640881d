"""The SQL corpus end to end: declared by both, filled by the binary, read back by LanceDB."""

import json
import re

import lancedb
import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER, OK, ROOT, USAGE
from harness.tables import Table

pytestmark = pytest.mark.lancedb40

CORPUS = ROOT / "internal" / "expr" / "testdata"
CASES = [json.loads(line) for line in (CORPUS / "cases.jsonl").read_text().splitlines()]
UNSUPPORTED = set(re.findall(r"(?m)^\w+", (CORPUS / "unsupported.txt").read_text()))
# LanceDB's refresh fails on these, but AND and OR guard each row here.
GUARDED = {"logic_027", "logic_028"}
LIBM_TOLERANCE = {pa.float32(): 1e-6, pa.float64(): 1e-12}


def read(name):
    rows = pa.ipc.open_file(CORPUS / f"{name}.arrow").read_all()
    return rows.take(list(range(len(rows))))  # a copy: LanceDB needs decimals aligned


def expected_values():
    return {
        name: rows[name]
        for rows in (read("expected"), read("projected"))
        for name in rows.column_names
    }


def as_integers(kind):
    """Returns the type with integers for its floats, so that NaN and -0.0 compare by bits."""
    if pa.types.is_floating(kind):
        return pa.type_for_alias(f"uint{kind.bit_width}")
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(as_integers(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(as_integers(kind.value_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(as_integers(kind.value_type), kind.list_size)
    return kind


def bits(column):
    values = column.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    return values.view(as_integers(values.type))


def agree(case, got, want):
    if got.type == want.type and case.get("libm"):
        near = pytest.approx(
            want.drop_null().to_pylist(), rel=LIBM_TOLERANCE[want.type], abs=0, nan_ok=True
        )
        return got.is_null() == want.is_null() and got.drop_null().to_pylist() == near
    return got.type == want.type and bits(got).equals(bits(want))


@pytest.mark.parametrize("family", sorted({case["family"] for case in CASES}))
def test_corpus(keeper, db, family):
    cases = {case["name"]: case for case in CASES if case["family"] == family}
    refused = {name for name, case in cases.items() if case["status"] == "declare_error"}
    declared = {name: cases[name]["sql"] for name in sorted(cases.keys() - refused - UNSUPPORTED)}
    lancedb.connect(db.path).create_table("t", read("input"))
    ours = Table(db.path / "t.lance")
    theirs = ours.copy()

    with ours.untouched():
        for name in refused | (cases.keys() & UNSUPPORTED):
            done = keeper.call("declare", ours, "--", name, cases[name]["sql"], expect=USAGE)
            assert "at character" in done.stderr, cases[name]["sql"]
    theirs.declare(declared)
    for name, sql in declared.items():
        keeper.call("declare", ours, "--", name, sql)
    their_schema, our_schema = theirs.open().schema, ours.open().schema
    for name, sql in declared.items():
        assert our_schema.field(name).equals(their_schema.field(name), check_metadata=True), sql
    if not declared:
        return

    want = expected_values()
    failing = declared.keys() - want.keys() - GUARDED
    report = keeper.once(theirs, expect=LEFT_OVER if failing else OK).table()

    assert {name for name, column in report.columns.items() if column.rows_failed} == failing
    got = theirs.read()
    wrong = [
        sql
        for name, sql in declared.items()
        if name in want and not agree(cases[name], got[name], want[name])
    ]
    assert wrong == []
