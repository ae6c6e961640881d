package worker

import (
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestAHelperThatHangsOrGrowsIsGivenUp(t *testing.T) {
	for want, limits := range map[string]struct {
		time   time.Duration
		memory int64
	}{"no answer within": {time.Millisecond, 1 << 40}, "raise memory": {time.Minute, 1}} {
		if limits.memory == 1 && runtime.GOOS != "linux" {
			continue
		}
		h, err := StartHelper([]string{"sleep", "600"}, slog.New(slog.DiscardHandler), "")
		if err != nil {
			t.Fatal(err)
		}
		_, err = h.Call(t.Context(), nil, limits.time, limits.memory)
		if h.Kill(); err == nil || !strings.Contains(err.Error(), want) || !h.HasExited() {
			t.Errorf("got %v, want %q and an exit", err, want)
		}
	}
}
