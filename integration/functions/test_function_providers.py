"""Passing errors fail no row, and a bad result fails only its own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.binary import LEFT_OVER, ROOT
from harness.judges import interpreter


@pytest.fixture
def provider():
    """A server that answers with these statuses in turn, and then with 200."""
    statuses = [429, 503, 200, 500, 429]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0) if statuses else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_providers_refusals_split_no_batch(db, keeper, functions, provider):
    functions.define(f"""
import urllib.request
def ask(texts):
    record([len(texts)])
    urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open({provider!r}).close()
    return [text.upper() for text in texts.to_pylist()]
""")
    table = db.create({"text": list("abcdefgh")}, {})
    functions.configure(table, loud=functions.column("ask", batch_size=4))
    keeper.once()
    assert (table.values("loud"), functions.calls()) == (list("ABCDEFGH"), ["4"] * 6)


def test_row_errors_cost_one_evaluation_each(db, keeper, functions):
    functions.define(f"""
import sys
sys.path.insert(0, {str(ROOT / "python")!r})
from lancekeeper import Retry, RowError
refusals = [Retry(), Retry(after=0.01)]
def decode(texts):
    if refusals:
        raise refusals.pop()
    numbers = list(map(int, texts.to_pylist()))
    record(numbers)
    return [str(-n) if n % 4 else RowError(f"image {{n}} is cut short") for n in numbers]
""")
    table = db.create({"text": list(map(str, range(200)))}, {})
    functions.configure(table, loud=functions.column("decode"))
    column = keeper.once(expect=LEFT_OVER).column("loud")
    assert (column.rows_failed, len(functions.calls())) == (50, 200)
    assert (column.failures[1].offset, column.failures[1].error) == (4, "image 4 is cut short")
    assert table.values("loud") == [str(-n) if n % 4 else None for n in range(200)]
    keeper.forget()
    assert (keeper.once(expect=LEFT_OVER).column("loud").rows_failed, functions.calls()) == (50, [])


def test_a_result_that_does_not_fit_fails_its_own_row(db, keeper, functions):
    functions.define("""
import numpy
def embed(texts):
    return [numpy.array(json.loads(text), "float32") for text in texts.to_pylist()]
""")
    table = db.create({"text": ["[[1, 2], [3, 4]]", "[[1, 1e5]]", "[[0.5, 6]]"]}, {})
    kind = "list<fixed_size_list<float16, 2>>"
    functions.configure(table, v=functions.column("embed", type=kind))
    (failure,) = keeper.once(expect=LEFT_OVER).column("v").failures
    assert failure.error.endswith("100000.0 is out of range")

    # On its own, it is told from a wrong type by a row of the table that fits.
    table.append({"text": ["[[1, 2, 3]]"]})
    column = keeper.once(expect=LEFT_OVER).column("v")
    assert (column.state, column.rows_failed) == ("failed_rows", 2)
    assert column.failures[1].error.endswith("it has 3 items in place of 2")
    assert table.values("v") == [[[1, 2], [3, 4]], None, [[0.5, 6]], None]


def test_data_frames_keep_their_nulls(db, keeper, functions):
    python = interpreter("frames")
    functions.define("""
import pandas as pd, polars as pl
class RowError(Exception): pass
def lengths(texts): return pd.Series([t and len(t) for t in texts.to_pylist()])
def mixed(texts): return pd.Series([2**60 + 1, float("nan"), RowError("no")])
def members(texts): return pd.DataFrame({"n": lengths(texts).values}, index=[7, 3, 5])
def halves(texts): return pl.from_arrow(texts).str.len_chars() / 2
def pairs(texts): return pl.Series([[1.0, 2.0], None, [3.0, 4.0]])
""")
    wanted = {
        "lengths": ("int32", [1, None, 3]),
        "mixed": ("int64", [2**60 + 1, None, None]),
        "members": ("struct<n: int32>", [{"n": 1}, {"n": None}, {"n": 3}]),
        "halves": ("float64", [0.5, None, 1.5]),
        "pairs": ("vector(2)", [[1, 2], None, [3, 4]]),
    }
    table = db.create({"text": ["a", None, "ccc"]}, {})
    columns = {n: functions.column(n, type=t, interpreter=python) for n, (t, _) in wanted.items()}
    functions.configure(table, **columns)
    report = keeper.once(expect=LEFT_OVER)
    for name, (_, values) in wanted.items():
        assert (table.values(name), report.column(name).rows_failed) == (values, name == "mixed")


def test_args_are_keyword_arguments(db, keeper, functions):
    functions.define("""
def repeat(texts, times, *, glue=" "):
    return [glue.join([text] * times) for text in texts.to_pylist()]
""")
    table = db.create({"text": ["a", "b"]}, {})
    functions.configure(
        table,
        two=functions.column("repeat", args={"times": 2}),
        three=functions.column("repeat", args={"times": 3, "glue": "é"}),
        misspelt=functions.column("repeat", args={"time": 2}),
    )
    reason = keeper.once(expect=LEFT_OVER).column("misspelt").reason
    assert "does not start: TypeError: got an unexpected keyword argument 'time'" in reason
    assert (table.values("two"), table.values("three")) == (["a a", "b b"], ["aéaéa", "bébéb"])


def test_large_results_shrink_the_calls(db, keeper, functions):
    functions.define("""
def render(texts):
    record([len(texts)])
    return [text.encode() * 500_000 for text in texts.to_pylist()]
""")
    table = db.create({"text": list("abcdefghij" * 4)}, {})
    functions.configure(table, image=functions.column("render", type="binary"))
    config = json.loads(functions.config.read_text())
    functions.config.write_text(json.dumps(config | {"memory": "32MiB"}))
    keeper.once()
    assert functions.calls() == ["4"] * 8 + ["8"]
    assert table.values("image") == [text.encode() * 500_000 for text in table.values("text")]
