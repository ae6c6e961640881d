package daemon

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"lancekeeper/daemon/internal/statuspage"
	"lancekeeper/engine"
)

func TestProgressLastsOverTimeSlices(t *testing.T) {
	var p progress
	start := time.Now()
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	want := func(seconds int, want statuspage.Progress) {
		t.Helper()
		if got := p.at(at(seconds)); got != want {
			t.Errorf("at %d s: %+v, want %+v", seconds, got, want)
		}
	}
	p.add(1000, 0, at(0))
	want(5, statuspage.Progress{Total: 1000})
	p.add(0, 300, at(30))
	p.add(-800, -100, at(30)) // only a fragment of 200 rows is whole
	p.startPass()
	want(30, statuspage.Progress{Done: 300, Total: 1000, RowsPerSecond: 10, SecondsLeft: 70})
	p.add(900, 0, at(30)) // with 100 new rows
	p.add(0, 700, at(60))
	want(60, statuspage.Progress{Done: 900, Total: 1100, RowsPerSecond: 20, SecondsLeft: 10})
	want(90, statuspage.Progress{Done: 900, Total: 1100, RowsPerSecond: 10, SecondsLeft: 20})
}

func TestEachColumnHasItsOwnLag(t *testing.T) {
	s, start := &status{tables: map[string]*tableStatus{}}, time.Now().Add(-time.Hour)
	report := engine.Report{Table: "t", State: engine.Blocked, Columns: []engine.ColumnReport{
		{Name: "down", State: engine.Blocked, Reason: "it is down", RowsPending: 9},
		{Name: "busy", State: engine.Pending, RowsPending: 1},
	}}
	for _, cause := range []time.Time{start, start.Add(time.Minute), start.Add(2 * time.Minute)} {
		s.startPass("t", cause)
		s.passed(report, cause.Add(time.Minute))
	}
	s.passed(engine.Report{Table: "t", State: engine.Error, Reason: "no disk", Err: errors.New("no disk")}, time.Time{})
	got := s.snapshot(start.Add(200 * time.Second)).Tables[0]
	if got.State != engine.Error || got.Columns[0].LagSeconds != 200 || got.Columns[1].LagSeconds != 20 {
		t.Errorf("%+v", got)
	}
}

func TestAnyHostNameReachesAListenerBeyondLoopback(t *testing.T) {
	reply := httptest.NewRecorder()
	guardHost(&net.TCPAddr{IP: net.IPv4zero}, probe(func() bool { return true }, "")).
		ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://keeper.test/", nil))
	if reply.Code != http.StatusOK {
		t.Errorf("status %d", reply.Code)
	}
}
