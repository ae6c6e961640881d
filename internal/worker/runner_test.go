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

// Each case is a type, what a function returns, and the values or the error.
const conversions = `
import numpy as np, pyarrow as pa, datetime, decimal, sys, types
runner = types.ModuleType("runner")
exec(sys.argv[1], runner.__dict__)
runner.pa = pa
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
    (pa.float32(), np.array([2**40 + 1]), "range"),
    (pa.list_(pa.int8()), [[1], [1.5]], "holds double"),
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
    (pa.int8(), [1, 1.5], "holds double"),
    (pa.int8(), np.array([1.0]), "holds double"),
    (pa.int8(), [300], "300"),
    (pa.int8(), pa.array([300]), "300"),
    (pa.int8(), pa.array(["7"]), "holds string"),
    (pa.int8(), [1, "7"], "7"),
    (pa.int8(), [True], "holds bool"),
    (pa.int8(), None, "no list or array"),
    (pa.int8(), np.int8(1), "single value"),
    (pa.string(), "ab", "no list or array"),
    (pa.string(), pa.array([7]), "holds int64"),
    (words, ["ab"], "holds string"),
    (words, [["a"], "ab"], "list"),
    (vector, np.zeros((1, 3)), "3 items"),
    (vector, [[1, 2], [3]], "2"),
    (vector, np.zeros(2), "holds double"),
    (pair, [{"a": 1, "c": 2}], "no member 'c'"),
]:
    try:
        got = runner.to_array(result, wanted)
        ok = got.type == wanted and got.to_pylist() == want
    except Exception as error:
        got, ok = error, isinstance(want, str) and want in str(error)
    if not ok:
        print(f"{result!r} as {wanted} gave {got!r}, want {want!r}")
`

func TestResultsAreConvertedWithoutChangingTheirKind(t *testing.T) {
	if wrong := judge.Run(t, judge.LanceDB42, conversions, runnerSource); wrong != "" {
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
