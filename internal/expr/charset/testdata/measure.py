"""Prints tables.txt as LanceDB has it: measure.py TABLES.

The names are read from TABLES; every set is found by running LanceDB over all
characters. To add a property, add a line with its names and measure again.
"""

import sys
from pathlib import Path

import lancedb
import pyarrow as pa

db = lancedb.connect("memory://")
characters = [chr(c) for c in range(0x110000) if not 0xD800 <= c < 0xE000]


def compute(table, sql):
    return table.search().select({"out": sql}).limit(None).to_arrow()["out"].to_pylist()


def ranges(members):
    runs = []
    for c in map(ord, members):
        if runs and runs[-1][1] == c - 1:
            runs[-1][1] = c
        else:
            runs.append([c, c])
    return " ".join(f"{lo:x}" if lo == hi else f"{lo:x}-{hi:x}" for lo, hi in runs)


whole = db.create_table("whole", pa.table({"s": ["".join(characters)]}))
single = db.create_table("single", pa.table({"s": characters}))


def matching(pattern):
    return compute(whole, f"regexp_replace(s, '[^{pattern}]+', '', 'g')")[0]


def satisfying(sql):
    return [c for c, holds in zip(characters, compute(single, sql), strict=True) if holds]


def orbits():
    letters = matching(r"\p{Cased}\p{Changes_When_Casefolded}")
    table = db.create_table("letters", pa.table({"others": [f"[^{c}]+" for c in letters]}))
    found = compute(table, f"regexp_replace('{letters}', others, '', 'gi')")
    return " ".join(
        "-".join(f"{ord(c):x}" for c in orbit) for orbit in sorted(set(found)) if len(orbit) > 1
    )


SPECIAL = {
    "@word": lambda: ranges(matching(r"\w")),
    "@alphanumeric": lambda: ranges(satisfying("ends_with(initcap(s || 'a'), 'a')")),
    "@cased": lambda: ranges(satisfying("ends_with(lower(s || 'Σ'), 'ς')")),
    "@caseignorable": lambda: ranges(
        satisfying("ends_with(lower('a' || s || 'Σ'), 'ς') AND NOT ends_with(lower(s || 'Σ'), 'ς')")
    ),
    "@orbits": orbits,
}

for line in Path(sys.argv[1]).read_text().splitlines():
    if line.startswith("#"):
        print(line)
        continue
    names = line.split(":")[0]
    if names in SPECIAL:
        print(f"{names}: {SPECIAL[names]()}")
        continue
    (members,) = {matching(rf"\p{{{name}}}") for name in names.split()}
    print(f"{names}: {ranges(members)}")
