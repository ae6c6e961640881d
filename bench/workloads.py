"""The computed columns that are measured, inputs before dependants."""

import re

FRAGMENTS = 10
APPENDED_ROWS = 1000

DOUBLED = {"doubled": "x * 2"}
FIVE_COLUMNS = {
    "doubled": "x * 2",
    "taxed": "p * 1.08",
    "lowered": "lower(s)",
    "letters": "length(s)",
    "total": "doubled + letters",
}
WORKLOADS = {
    "x * 2": DOUBLED,
    "lower(s)": {"lowered": "lower(s)"},
    "sha256(s)": {"digest": "sha256(s)"},
    "regexp_replace": {"masked": "regexp_replace(s, '[0-9]+', '#')"},
    "five columns": FIVE_COLUMNS,
}


def names_in(expression: str) -> set[str]:
    return set(re.findall(r"\w+", expression))
