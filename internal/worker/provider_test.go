package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
)

var (
	plainError  = message{kindError, []byte("no")}
	unavailable = message{kindRetry, []byte(`{"error": "503"}`)}
	tooMany     = message{kindRetry, []byte(`{"error": "429", "throttled": true}`)}
	refusals    = map[string]message{"plain": plainError, "503": unavailable, "429": tooMany}
)

// provider simulates the workers of a function that echoes its input, on synctest's clock.
type provider struct {
	refusal message
	refuses func(call int, words []string) bool

	mu          sync.Mutex
	calls, rows int
}

func (*provider) hasExited() bool { return false }
func (*provider) stop()           {}
func (*provider) kill()           {}

func (p *provider) exchange(_ context.Context, request message, _ time.Duration) (message, error) {
	time.Sleep(10 * time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	values, err := arrays.ColumnFromStream(request.body, arrow.BinaryTypes.String)
	if err != nil {
		return message{}, err
	}
	var words, failed []string
	for i := range values.Len() {
		word := values.ValueStr(i)
		if words = append(words, word); word == "rejected" || word == "misfit" {
			failed = append(failed, fmt.Sprintf(`{"row": %d, "error": %q, "misfit": %t}`, i, word, word == "misfit"))
		}
	}
	p.calls, p.rows = p.calls+1, p.rows+len(words)
	switch {
	case p.refuses != nil && p.refuses(p.calls, words):
		return p.refusal, nil
	case slices.Contains(words, "bad"):
		return message{kindError, []byte("bad")}, nil
	case failed == nil:
		return message{kindResult, request.body}, nil
	}
	values = arrays.Mask(values, func(i int) bool { return words[i] == "rejected" || words[i] == "misfit" })
	schema := texts().Schema()
	stream, err := arrays.ToStream(schema, array.NewRecordBatch(schema, []arrow.Array{values}, int64(len(words))))
	return message{kindPartial, append([]byte("["+strings.Join(failed, ",")+"]\n"), stream...)}, err
}

// run returns the failed rows, and the simulated time that the job took.
func (p *provider) run(t *testing.T, batchSize, concurrency int, text string) (failed []int, took time.Duration, err error) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(Spec{BatchSize: batchSize, Concurrency: concurrency, Retries: 3}, arrow.BinaryTypes.String, slog.New(slog.DiscardHandler))
		pool.start = func(context.Context) (conversation, error) { return p, nil }
		start := time.Now()
		var causes map[int]string
		causes, err = runWords(t, pool, text)
		failed, took = slices.Sorted(maps.Keys(causes)), time.Since(start)
	})
	return failed, took, err
}

// quota allows a burst of five calls, and then so many a second.
func quota(rate float64) func(int, []string) bool {
	tokens, last := 5.0, time.Time{}
	return func(int, []string) bool {
		if tokens, last = min(5, tokens+time.Since(last).Seconds()*rate), time.Now(); tokens < 1 {
			return true
		}
		tokens--
		return false
	}
}

func TestAnUnknownQuotaCostsAtMostThreeCallsForABatch(t *testing.T) {
	for name, refusal := range refusals {
		for _, c := range []struct {
			rate                 float64
			batches, concurrency int
		}{{2, 20, 1}, {2, 200, 1}, {2, 200, 8}, {2, 200, 2}, {5, 200, 32}, {0.5, 100, 1}, {20, 200, 4}} {
			p := &provider{refusal: refusal, refuses: quota(c.rate)}
			failed, took, err := p.run(t, 8, c.concurrency, strings.Repeat("a ", 8*c.batches))
			t.Logf("%s, %v: %d calls in %s", name, c, p.calls, took)
			if err != nil || len(failed) > 0 || p.calls > 3*c.batches || took.Seconds() > 2*float64(c.batches)/c.rate {
				t.Errorf("%s, %v: %d calls in %s: %v, %v", name, c, p.calls, took, failed, err)
			}
		}
	}
}

func TestOnlyBadRowsFailWhenCallsFailAtRandom(t *testing.T) {
	for name, refusal := range refusals {
		for seed := range uint64(60) {
			random := rand.New(rand.NewPCG(seed, 0))
			p := &provider{refusal: refusal, refuses: func(int, []string) bool { return random.Float64() < 0.3 }}
			failed, _, err := p.run(t, []int{1, 2, 16}[seed%3], 1+int(seed%2), "a bad "+strings.Repeat("a ", 30))
			if err != nil || !slices.Equal(failed, []int{1}) {
				t.Errorf("%s, seed %d: %v, %v", name, seed, failed, err)
			}
		}
	}
}

func TestOnlyBadRowsFailWhenRefusalsHaveARhythm(t *testing.T) {
	for name, refusal := range refusals {
		for i, refuses := range []func(int, []string) bool{
			quota(2), quota(30),
			func(call int, _ []string) bool { return call%2 == 0 },
			func(call int, _ []string) bool { return call%2 == 1 },
			func(call int, _ []string) bool { return call%3 != 0 },
		} {
			p := &provider{refusal: refusal, refuses: refuses}
			if failed, _, err := p.run(t, 8, 1, "a bad "+strings.Repeat("a ", 30)); err != nil || !slices.Equal(failed, []int{1}) {
				t.Errorf("%s, rhythm %d: %v, %v", name, i, failed, err)
			}
		}
	}
}

func TestNoOutageCondemnsAGoodRow(t *testing.T) {
	for start := range 30 {
		for _, length := range []int{1, 2, 5, 1000} {
			p := &provider{refusal: plainError, refuses: func(call int, _ []string) bool { return call > start && call <= start+length }}
			failed, _, err := p.run(t, 4, 1, "a bad c d")
			outlasted := err == nil && slices.Equal(failed, []int{1})
			if blocked := length == 1000 && errors.Is(err, ErrUnusable) && len(failed) == 0; !outlasted && !blocked {
				t.Errorf("%d calls after %d: %v, %v", length, start, failed, err)
			}
		}
	}
}

func TestAnOutageBlocksSoonHoweverManyWorkersWait(t *testing.T) {
	for name, refusal := range refusals {
		for _, concurrency := range []int{1, 32} {
			p := &provider{refusal: refusal, refuses: func(call int, _ []string) bool { return call > 40 }}
			failed, took, err := p.run(t, 4, concurrency, strings.Repeat("a ", 400))
			t.Logf("%s, %d workers: %d calls in %s", name, concurrency, p.calls, took)
			if !errors.Is(err, ErrUnusable) || len(failed) > 0 || took > 5*time.Minute {
				t.Errorf("%s, %d workers, after %s: %v, %v", name, concurrency, took, failed, err)
			}
		}
	}
}

func TestARowThatIsAlwaysRefused(t *testing.T) {
	refuses := func(_ int, words []string) bool { return slices.Contains(words, "b") }
	if failed, _, err := (&provider{refusal: unavailable, refuses: refuses}).run(t, 4, 1, "a b c"); err != nil || !slices.Equal(failed, []int{1}) {
		t.Errorf("503: %v, %v", failed, err)
	}
	if failed, _, err := (&provider{refusal: tooMany, refuses: refuses}).run(t, 4, 1, "a b c"); !errors.Is(err, ErrUnusable) || len(failed) > 0 {
		t.Errorf("429: %v, %v", failed, err)
	}
}

func TestRetryAfterHoldsEveryWorker(t *testing.T) {
	var refused time.Time
	p := &provider{refusal: message{kindRetry, []byte(`{"after": 40}`)}, refuses: func(call int, _ []string) bool {
		if since := time.Since(refused); since > time.Second/10 && since < 40*time.Second {
			t.Errorf("call %d came after %s", call, since)
		}
		if call == 1 {
			refused = time.Now()
		}
		return call == 1
	}}
	if failed, took, err := p.run(t, 1, 3, strings.Repeat("a ", 99)); err != nil || len(failed) > 0 || p.calls != 100 || took < 40*time.Second {
		t.Errorf("%d calls in %s: %v, %v", p.calls, took, failed, err)
	}
	p = &provider{refusal: message{kindRetry, []byte(`{"after": 3600}`)}, refuses: func(int, []string) bool { return true }}
	if _, _, err := p.run(t, 1, 1, "a"); p.calls != 1 || !strings.Contains(fmt.Sprint(err), "told to wait until 2000-01-01T01:00:00Z") {
		t.Errorf("%d calls: %v", p.calls, err)
	}
}

func TestRowsFailWithinAResult(t *testing.T) {
	for _, c := range []struct {
		text        string
		failed      []int
		evaluations int
		blocked     bool
	}{
		{"a rejected b misfit c", []int{1, 3}, 5, false},
		{"rejected rejected", []int{0, 1}, 2, false},
		{"misfit rejected misfit misfit a", []int{0, 1, 2, 3}, 4*steadyFailures + 1 + 6, false},
		{"misfit misfit", nil, 4, true},
	} {
		p := &provider{}
		failed, _, err := p.run(t, 4, 1, c.text)
		if !slices.Equal(failed, c.failed) || p.rows != c.evaluations || errors.Is(err, ErrUnusable) != c.blocked {
			t.Errorf("%s: %v after %d evaluations: %v", c.text, failed, p.rows, err)
		}
	}
}
