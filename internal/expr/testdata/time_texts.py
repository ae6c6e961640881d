"""Damages texts of times at random, and writes them with what LanceDB reads in them.

Arguments: the seed, the number of rows, and the Arrow file to write. In it each
answer's column is named by its expression.
"""

import random
import sys
import zoneinfo

import lancedb
import pyarrow as pa

rng, rows = random.Random(int(sys.argv[1])), int(sys.argv[2])

ISO = [
    "2024-02-29",
    "2024-1-5",
    "20240105",
    "+12345-01-02",
    "-0001-12-31",
    "1677-09-21 00:12:43.145224192",
    "2016-12-31T23:59:60.5Z",
    "2024-03-10t02:30:00 America/New_York",
    "1931-05-01 103045 Europe/Oslo",
    "2024-01-15T10:30:45.1234567891234-0530",
    "1969-12-31 23:59:59.9+01",
    "1:02 pm",
    "12:00:60.25 AM",
    "86399",
    "1 year 2 mons -3.5 days",
    "1.25h 30m",
    ".000000000000001 c 0.999999999999999 w",
    "2147483647 d 5",
    "-1.5 mon 7.7 us",
]
FORMATTED = {
    "%F %T%.f": "2016-12-31 23:59:60.125",
    "%+": "2024-01-15T10:30:45.5 +05:30",
    "%c": "Mon Jan 15 10:30:45 2024",
    "%G-W%V-%u %y": "2020-W53-7 21",
    "%g %V %A %I%P %M": "21 01 Monday 12am 05",
    "%Y %U %w %q": "2023 00 0 1",
    "%C %y %W %a %j": "20 24 01 Mon 001",
    "%e%B%Y%H%M%S%3f%#z": " 5September1969010203004-01",
    "%D %R%.3f %z": "12/31/69 23:59 +2359",
    "%s %S %:z": "1483228800 60 +00:00",
    "%s %F %H": "86400 1970-01-02 00",
    "%F %T %Z": "2024-11-03 01:30:00 America/New_York",
    "%F %R%z %Z": "2024-11-03 01:30-0500 EST5EDT",
}
ZONES = sorted(zoneinfo.available_timezones())


def damage(text, alphabet="0123456789" * 3 + " -+:.TZz\t\u00a0\u2212"):
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        at = rng.randrange(len(text) + 1)
        text = (
            text[:at]
            + rng.choice(["", *alphabet[:3], *rng.choices(alphabet, k=6)])
            + text[at + rng.choice([0, 1, 1]) :]
        )
    return text


def formatted():
    """Returns a text, its format, and a format that always reads it, so that no row fails."""
    form, text = rng.choice(list(FORMATTED.items()))
    text = damage(text)
    return (
        f"7|{text}",
        "7|" + (damage(form, "%-_0 .:3fzYdHb") if rng.random() < 0.2 else form),
        f"%s|{text}",
    )


def in_zone():
    day = f"{rng.randrange(1880, 2110)}-{rng.choice([3, 4, 10, 11]):02}-{rng.randrange(1, 31):02}"
    return f"{day} {rng.randrange(4):02}:30:00 {rng.choice(ZONES)}"


text, form, fallback = zip(*(formatted() for _ in range(rows)), strict=True)
table = pa.table(
    {
        "iso": [damage(rng.choice(ISO)) for _ in range(rows)],
        "zoned": [in_zone() for _ in range(rows)],
        "ticks": [rng.choice([-1, 1]) * rng.getrandbits(rng.randrange(1, 64)) for _ in range(rows)],
        "txt": text,
        "form": form,
        "fallback": fallback,
    }
)
types = [
    "Date32",
    "Date64",
    "Time32(s)",
    "Time32(ms)",
    "Time64(ns)",
    "Timestamp(s)",
    "Timestamp(ns)",
    'Timestamp(ms, "Asia/Tehran")',
]
spans = [f"arrow_cast(ticks, 'Duration({unit})')" for unit in ["s", "ms", "us", "ns"]]
parts = ["week", "hour", "second", "millisecond", "nanosecond", "epoch"]
expressions = [
    *(f"arrow_try_cast(iso, '{name}')" for name in types),
    "CAST(arrow_try_cast(iso, 'Interval(MonthDayNano)') AS STRING)",
    *(f"date_part('{part}', arrow_try_cast(iso, 'Interval(MonthDayNano)'))" for part in parts),
    "TRY_CAST(zoned AS TIMESTAMP)",
    "to_timestamp(txt, form, fallback)",
    "to_date(txt, form, fallback)",
    *(f"to_char({span}, '{style}')" for span in spans for style in ["ISO8601", "pretty"]),
    *(
        f"date_part('{part}', {value})"
        for part in parts
        for value in [*spans, "from_unixtime(ticks, 'Asia/Tehran')"]
    ),
    "to_char(from_unixtime(ticks % 8000000000000), '%Y %_Y %-G %C %-C %y %g %U %W %_s %c')",
    "CAST(from_unixtime(ticks % 8000000000000, 'Africa/Monrovia') AS STRING)",
    "CAST(arrow_cast(ticks % 8000000000000000, 'Date64') AS STRING)",
    "coalesce(arrow_cast(ticks % 8000000000000000, 'Date64') - INTERVAL '1 month 1 day 47 hours')",
]
stored = lancedb.connect("memory://").create_table("texts", table)
answers = (
    stored.search().select({f"e{i}": e for i, e in enumerate(expressions)}).limit(None).to_arrow()
)
for i, expression in enumerate(expressions):
    table = table.append_column(expression, answers[f"e{i}"])
with pa.ipc.new_file(sys.argv[3], table.schema) as out:
    out.write_table(table.combine_chunks())
