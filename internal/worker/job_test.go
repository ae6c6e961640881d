package worker

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"go.uber.org/goleak"

	"lancekeeper/internal/arrays"
)

const echoFlag = "-serve-echo"

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, echoFlag) {
		serveEcho()
		return
	}
	goleak.VerifyTestMain(m)
}

// serveEcho returns its input, unless a word in it asks for some misdeed. Each
// call adds a byte to the file "calls".
func serveEcho() {
	in := bufio.NewReader(os.Stdin)
	for {
		request, err := readMessage(in, func([]byte) {})
		if err != nil {
			return
		}
		reply := message{kind: kindReady}
		if request.kind == kindCall {
			reply = echo(request.body)
		}
		_ = reply.writeTo(os.Stdout)
	}
}

func echo(stream []byte) message {
	calls, _ := os.OpenFile("calls", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	defer calls.Close()
	_, _ = calls.WriteString(".")
	count, _ := calls.Seek(0, 1)
	values, _ := arrays.ColumnFromStream(stream, arrow.BinaryTypes.String)
	for i := range values.Len() {
		switch word := values.ValueStr(i); word {
		case "bad":
			return message{kindError, []byte("a bad row")}
		case "crash":
			fmt.Fprintln(os.Stderr, "last words")
			os.Exit(3)
		case "hang":
			time.Sleep(time.Hour)
		case "chatter":
			fmt.Print("LANCEKEEPER/ is no header\n", strings.Repeat("x", 3*longestLine-5))
		case "meet":
			for size := count; size < 3; time.Sleep(time.Millisecond) {
				size, _ = calls.Seek(0, 2)
			}
		case "later":
			fmt.Print("LANCEKEEPER/2 result 0\n")
		case "garbage":
			return message{kindResult, []byte("garbage")}
		case "invalid":
			return message{kindResult, []byte(strings.Replace(string(stream), word, "\xffnvalid", 1))}
		case "unlisted":
			return message{kindPartial, append([]byte(`[{"row": 0, "error": "it has a value"}]`+"\n"), stream...)}
		case "beyond":
			return message{kindPartial, append([]byte(`[{"row": 1}]`+"\n"), stream...)}
		case "retry":
			return message{kindRetry, []byte("soon")}
		case "ready":
			return message{kind: kindReady}
		}
	}
	return message{kindResult, stream}
}

func newEcho(t *testing.T, change func(*Spec)) *Pool {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	spec := Spec{Command: []string{self, echoFlag}, Dir: t.TempDir(), BatchSize: 4, Concurrency: 1, Timeout: time.Minute, StartTimeout: time.Minute}
	if change != nil {
		change(&spec)
	}
	p := NewPool(spec, arrow.BinaryTypes.String, slog.New(slog.DiscardHandler))
	t.Cleanup(p.Stop)
	return p
}

func texts(words ...string) arrow.RecordBatch {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	b.AppendValues(words, nil)
	schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: b.Type(), Nullable: true}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{b.NewArray()}, int64(len(words)))
}

// runWords returns the failed rows, having checked the values of the others.
func runWords(t *testing.T, p *Pool, text string) (failed map[int]string, err error) {
	t.Helper()
	words, failed, told := strings.Fields(text), map[int]string{}, 0
	err = p.Run(t.Context(), Job{
		Inputs: texts(words...), ProbeRows: slices.Values([]arrow.RecordBatch{}), Proceed: func() bool { return true },
		Done: func(rows []int32, values arrow.Array, _ time.Duration) {
			for i, row := range rows {
				if told++; values.ValueStr(i) != words[row] {
					t.Errorf("row %d is %s", row, values.ValueStr(i))
				}
			}
		},
		Failed: func(row int, cause error) { failed[row] = cause.Error() },
	})
	if err == nil && told+len(failed) != len(words) {
		t.Errorf("%d values and %d failures for %d rows", told, len(failed), len(words))
	}
	return failed, err
}

func TestBadRowsAreSingledOut(t *testing.T) {
	crash := "the worker ended with exit status 3; it last said: last words"
	for text, want := range map[string]map[int]string{
		"a chatter c d e":     {},
		"a bad c d e f g bad": {1: "a bad row", 7: "a bad row"},
		"bad bad bad bad e":   {0: "a bad row", 1: "a bad row", 2: "a bad row", 3: "a bad row"},
		"a b crash d":         {2: crash},
	} {
		if got, err := runWords(t, newEcho(t, nil), text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
}

func TestAHangRestartsTheWorker(t *testing.T) {
	p := newEcho(t, func(s *Spec) { s.Timeout = 50 * time.Millisecond })
	if got, err := p.call(t.Context(), texts("hang"), inTurn); err != nil || !errors.Is(got.failure, errTimeout) {
		t.Errorf("got %v, %v", got.failure, err)
	}
	p.spec.Timeout = time.Minute
	if failed, err := runWords(t, p, "a"); err != nil || len(failed) > 0 {
		t.Errorf("afterwards: %v, %v", failed, err)
	}
}

func TestFaultsOfTheWholeFunction(t *testing.T) {
	shell := func(script string) func(*Spec) { return func(s *Spec) { s.Command = []string{"sh", "-c", script} } }
	for _, c := range []struct {
		text, want string
		change     func(*Spec)
	}{
		{"bad bad", "fails on every row tried: a bad row", nil},
		{"later", "it speaks version 2, and we speak 1", nil},
		{"garbage", "it returned no Arrow stream", nil},
		{"invalid", "it returned invalid values", nil},
		{"unlisted", "a failed row must be a null row", nil},
		{"beyond", "a failed row must be a null row", nil},
		{"retry", "broke the protocol: its retry", nil},
		{"ready", `it answered a call with "ready"`, nil},
		{"a", "does not start: the worker ended with exit status 4; it last said: no", shell("echo no >&2; exit 4")},
		{"a", "a message of 99999999999 bytes", shell("echo LANCEKEEPER/1 ready 99999999999; sleep 60")},
		{"a", "no answer within 10ms; see start_timeout", func(s *Spec) { s.Command, s.StartTimeout = []string{"sleep", "60"}, 10*time.Millisecond }},
	} {
		failed, err := runWords(t, newEcho(t, c.change), c.text)
		if !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), c.want) || len(failed) > 0 {
			t.Errorf("want %q, got %v, %v", c.want, failed, err)
		}
	}
}

func TestCallsRunAtOnce(t *testing.T) {
	p := newEcho(t, func(s *Spec) { s.BatchSize, s.Concurrency = 1, 3 })
	if failed, err := runWords(t, p, "meet meet meet a b c d"); err != nil || len(failed) > 0 || len(p.idle) != 3 {
		t.Errorf("%v, %v, with %d workers", failed, err, len(p.idle))
	}
}

func TestTheRateLimitCoversAllWorkers(t *testing.T) {
	const interval = 40 * time.Millisecond
	p := newEcho(t, func(s *Spec) { s.BatchSize, s.Concurrency, s.Interval = 1, 3, interval })
	start := time.Now()
	if _, err := runWords(t, p, "a b c d e f"); err != nil || time.Since(start) < 5*interval {
		t.Errorf("%v after %s", err, time.Since(start))
	}
}
