"""A few expressions of each family, end to end, against LanceDB's own refresh."""

import math

import pyarrow as pa
import pytest

ROWS = {
    "i": pa.array([0, 1, -7, 100, 2**31 - 1, None], pa.int32()),
    "n": [3, -2, 5, 2**40, 1, None],
    "f": [0.0, -0.0, 2.5, math.nan, -math.inf, None],
    "s": ["", " Ab c ", "Straße", "50%_x", "İ表🙂", None],
    "digits": ["010", "-4", "+7", "0", "12345", None],
    "flag": [True, False, None, True, False, None],
    "m": [{"a": 1, "t": "x"}, {"a": None, "t": "y"}, None] * 2,
}

FAMILIES = {
    "ident": ["i", "I", "`s`"],
    "literal": ["1", "1.5", "'it''s'", '"i"', "false"],
    "arith": ["i * 2", "i + n", "i / n", "i % n", "-n", "f * 1.08", "n / f", "(i - 1) * 2.0"],
    "compare": ["i < n", "f = f", "f > 1", "s >= 'S'", "i BETWEEN 0 AND 100", "s IS NULL"],
    "logic": ["flag AND i > 0", "flag OR i > 0", "NOT flag", "flag IS NOT TRUE"],
    "in": ["i IN (1, 100)", "s NOT IN ('', 'x')", "n IN (3, NULL)"],
    "like": ["s LIKE '%a%'", "s ILIKE '%AB_C%'", "s NOT LIKE '_'"],
    "cond": ["coalesce(i, 0) + 1", "nullif(i, 0)", "coalesce(s, digits, 'none')"],
    "cast": [
        "cast(digits as bigint)",
        "cast(digits as double)",
        "cast(i as string)",
        "cast(f as string)",
        "cast(n as float)",
        "cast(flag as int)",
    ],
    "struct": ["m.a + 1", "concat(m.t, s)"],
    "string": [
        "lower(s)",
        "upper(s)",
        "length(s)",
        "btrim(s)",
        "s || digits",
        "concat(s, '-', digits)",
        "replace(s, 'a', 'AA')",
        "reverse(s)",
        "starts_with(s, 'S')",
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_values_equal_lancedb(keeper, db, family):
    computed = {f"c{number}": sql for number, sql in enumerate(FAMILIES[family])}
    table = db.create(ROWS, computed)
    reference = table.copy()
    reference.refresh(*computed)

    keeper.once(table)

    def by_expression(each):
        # As text, so that NaN equals itself and -0.0 differs from 0.0.
        rows = each.read().to_pydict()
        return {sql: repr(rows[name]) for name, sql in computed.items()}

    assert by_expression(table) == by_expression(reference)
