package worker

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/judge"
)

// Each case is a type, what a function returns, and the values or the error. A failed row is "!" and part of its message.
const conversions = `
import numpy as np, pyarrow as pa, datetime, decimal, sys, types
results = types.ModuleType("results")
exec(sys.argv[1], results.__dict__)
halves, multi = pa.list_(pa.float16(), 2), pa.list_(pa.list_(pa.float32(), 2))
class RowError(Exception): pass
vector, words = pa.list_(pa.float32(), 2), pa.list_(pa.string())
pair = pa.struct({"a": pa.int8(), "b": pa.string()})
class Tensor:
    def __array__(self, dtype=None, copy=None): return np.array([[1, 2]], np.float64)
for wanted, result, want in [
    (pa.int8(), [1, None], [1, None]),
    (pa.int8(), (np.int64(1), 2), [1, 2]),
    (pa.int8(), np.arange(4)[::2], [0, 2]),
    (pa.int8(), np.ma.array([1, 2], mask=[0, 1]), [1, None]),
    (pa.int8(), pa.chunked_array([[1], [2]]), [1, 2]),
    (pa.int8(), [None], [None]),
    (pa.uint64(), [2**64 - 1], [2**64 - 1]),
    (pa.float32(), [1, 0.5], [1, 0.5]),
    (pa.float32(), np.array([2**40 + 1]), ["!range"]),
    (pa.list_(pa.int8()), [[1], [1.5]], [[1], "!1.5"]),
    (pa.float16(), [0.5, None], [0.5, None]),
    (pa.bool_(), np.array([True]), [True]),
    (pa.decimal128(4, 1), [decimal.Decimal("1.5"), 2], [1.5, 2]),
    (pa.date32(), [datetime.date(2020, 1, 2)], [datetime.date(2020, 1, 2)]),
    (pa.large_string(), np.array(["a", "bc"]), ["a", "bc"]),
    (pa.string(), pa.array(["a"]).dictionary_encode(), ["a"]),
    (pa.large_binary(), [b"a", None], [b"a", None]),
    (vector, np.array([[1, 2], [3, 4]], np.float64).T, [[1, 3], [2, 4]]),
    (vector, [np.array([1, 2], np.float64), None, [3, 4]], [[1, 2], None, [3, 4]]),
    (vector, pa.array([[1.0, 2.0], None]), [[1, 2], None]),
    (vector, Tensor(), [[1, 2]]),
    (vector, [Tensor().__array__()[0]], [[1, 2]]),
    (pa.list_(pa.float16(), 2), [[0.5, 1]], [[0.5, 1]]),
    (words, [["a"], []], [["a"], []]),
    (pair, [{"b": "x"}, None], [{"a": None, "b": "x"}, None]),
    (pair, pa.table({"a": [1], "b": ["x"]}), [{"a": 1, "b": "x"}]),
    (pa.map_(pa.string(), pa.int8()), [{"a": 1}], [[("a", 1)]]),
    (multi, [np.ones((2, 2), "f4"), None, np.zeros((0, 2), "f4")], [[[1, 1], [1, 1]], None, []]),
    (pa.map_(pa.string(), pa.string()), [[{"key": "a", "value": "b"}], None, ["ab"]], [[("a", "b")], None, "!pairs"]),
    (words, [{"a"}, ("b",)], [["a"], ["b"]]),
    (multi, np.ones((2, 1, 2)), [[[1, 1]], [[1, 1]]]),
    (multi, [Tensor(), [np.array([3, 4])]], [[[1, 2]], [[3, 4]]]),
    (multi, [np.ones((1, 2)), np.ones((1, 3)), np.ones(2)], [[[1, 1]], "!3 items", "!holds double"]),
    (halves, [np.array([0.5, 1], "f4"), None], [[0.5, 1], None]),
    (halves, np.array([[1, 65504], [1, 1e5], [np.inf, 0]], "f4"), [[1, 65504], "!100000.0 is out", [np.inf, 0]]),
    (halves, [[1, 2], [1, 70000]], [[1, 2], "!70000.0 is out"]),
    (pa.float16(), np.array([1, 70000]), [1, "!70000"]),
    (pa.float32(), [1e39, 1.0, True], ["!1e+39 is out", 1, "!holds bool"]),
    (pa.float64(), [2**53 + 1, 0.5], ["!9007199254740993", 0.5]),
    (pa.struct({"a": pa.float32()}), [{"a": 1e39}, {"a": 1}], ["!out of range", {"a": 1}]),
    (pa.struct({"a": pa.float32()}), pa.table({"a": [1e39, 1]}), ["!out of range", {"a": 1}]),
    (pa.int8(), [1, 1.5, 2.0, float("nan")], [1, "!1.5 is no whole", 2, "!nan"]),
    (pa.int8(), np.array([1.0, 1.5]), [1, "!1.5"]),
    (pa.int64(), np.array([2.0**53, 7]), ["!rounded", 7]),
    (pa.int64(), [np.float32(2**24), 2**62 + 1, 2**64], ["!rounded", 2**62 + 1, "!18446744073709551616"]),
    (pa.int8(), [300, pa.scalar(1)], ["!300", 1]),
    (pa.int8(), pa.array([300, 1]), ["!300", 1]),
    (pa.int8(), pa.array(["7", None]), ["!holds string", None]),
    (pa.int8(), [1, "7", True], [1, "!holds string", "!holds bool"]),
    (pa.int8(), [1, RowError("no image"), None], [1, "!no image", None]),
    (pa.int8(), np.array([RowError("no image"), 2]), ["!no image", 2]),
    (pa.int8(), None, "no list or array"),
    (pa.int8(), np.int8(1), "single value"),
    (pa.string(), "ab", "no list or array"),
    (pa.string(), pa.array([7]), ["!holds int64"]),
    (pa.string(), ["a", "\ud800", b"b"], ["a", "!surrogates", "!holds binary"]),
    (pa.string(), pa.array([b"a", b"\xff"]).view(pa.string()), ["a", "!UTF8"]),
    (words, [["a"], "ab"], [["a"], "!it is str"]),
    (vector, np.zeros((1, 3)), ["!3 items"]),
    (vector, np.zeros((1, 0)), ["!0 items"]),
    (vector, [[1, 2], [3], []], [[1, 2], "!1 items in place of 2", "!0 items"]),
    (vector, pa.array([[1.0], [1.0, 2.0], None]), ["!1 items", [1, 2], None]),
    (vector, np.zeros(1), ["!holds double"]),
    (pair, [{"a": 1, "c": 2}, {"a": 1.5}, {"a": 2}], ["!no member 'c'", "!1.5", {"a": 2, "b": None}]),
]:
    try:
        values, failed = results.to_column(result, wanted)
        got = values.to_pylist()
        for f in failed:
            named = str(want[f["row"]])
            is_named = named[0] == "!" and named[1:] in f["error"] and got[f["row"]] is None
            got[f["row"]] = named if is_named else f
        ok = values.type == wanted and got == want
    except Exception as error:
        got, ok = error, isinstance(want, str) and want in str(error)
    if not ok:
        print(f"{ascii(result)} as {wanted} gave {got!a}, want {want!a}")
`

func TestResultsAreConvertedWithoutChangingTheirKind(t *testing.T) {
	if wrong := judge.Run(t, judge.LanceDB42, conversions, resultsSource); wrong != "" {
		t.Error(wrong)
	}
}

// Each case is an exception, shaped as its client shapes it, and what the runner makes of it.
const exceptions = `
import datetime, email.message, socket, sys, types, urllib.error, urllib3
runner = types.ModuleType("runner")
exec(sys.argv[1], runner.__dict__)
def error(name, **attributes): return type(name, (Exception,), attributes)()
def response(**attributes): return types.SimpleNamespace(**attributes)
def wrapped(cause):
    outer = RuntimeError("embedding failed")
    outer.__cause__ = cause
    return outer
headers = email.message.Message()
headers["Retry-After"] = "7"
def throttled(after): return {"throttled": True, "after": after}
for raised, want in [
    (ValueError("429"), None),
    (FileNotFoundError(), None),
    (error("Retry", after=None), throttled(0)),
    (error("Retry", after=float("nan")), throttled(0)),
    (error("Retry", after=datetime.timedelta(seconds=2)), throttled(2)),
    (wrapped(error("Retry", after=1.5)), throttled(1.5)),
    (urllib.error.HTTPError("", 429, "", headers, None), throttled(7)),
    (urllib.error.HTTPError("", 503, "", headers, None), {"after": 7}),
    (urllib.error.HTTPError("", 400, "", headers, None), None),
    (urllib.error.URLError(ConnectionRefusedError()), {}),
    (urllib.error.URLError(socket.gaierror()), {}),
    (urllib3.exceptions.ReadTimeoutError(None, "", ""), {}),
    (wrapped(TimeoutError()), {}),
    (ExceptionGroup("", [ConnectionResetError()]), {}),
    (error("ConnectError"), {}),
    (error("HTTPStatusError", response=response(status_code=429, headers={"retry-after-ms": "250"})), throttled(0.25)),
    (error("ClientResponseError", status=502, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), {"after": 0}),
    (error("ClientResponseError", status=429, headers={"Retry-After": "Fri, 31 Dec 2999 00:00:00 GMT"}), throttled(1e9)),
    (error("ResponseError", status_code=500, headers={"Retry-After": "soon"}), {"after": 0}),
    (error("ThrottlingException", response={"ResponseMetadata": {"HTTPStatusCode": 400}}), throttled(0)),
]:
    if (got := runner.passing(raised)) != want:
        print(f"{raised!r} gave {got}, want {want}")
`

func TestPassingErrorsAreRecognised(t *testing.T) {
	if wrong := judge.Run(t, judge.LanceDB42, exceptions, runnerSource); wrong != "" {
		t.Error(wrong)
	}
}

func TestAModulesAsyncFunctionMayPrintAndRead(t *testing.T) {
	python := strings.TrimSpace(judge.Run(t, judge.LanceDB42, "import sys; print(sys.executable)"))
	dir := t.TempDir()
	source := `
import os, sys
print("LANCEKEEPER/1 fatal 0")
async def echo(texts):
    os.write(1, b"LANCEKEEPER/1 error 0\n")
    assert sys.stdin.read() == ""
    return (text.as_py() for text in texts)
`
	if err := os.WriteFile(filepath.Join(dir, "noisy.py"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	p := NewPool(Spec{
		Python: "noisy:echo", Interpreter: python, Dir: dir, BatchSize: 2, Concurrency: 1, Timeout: time.Minute, StartTimeout: time.Minute,
	}, arrow.BinaryTypes.String, slog.New(slog.DiscardHandler))
	defer p.Stop()
	if failed, err := runWords(t, p, "a b c"); err != nil || len(failed) > 0 {
		t.Errorf("%v, %v", failed, err)
	}
}
