package store_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"lancekeeper/internal/store"
)

func abandoned(t *testing.T, s store.Store) (all []store.Made) {
	t.Helper()
	if err := s.Abandoned(t.Context(), func(made []store.Made) error { all = append(all, made...); return nil }); err != nil {
		t.Fatal(err)
	}
	return all
}

func TestS3AJournalIsAbandonedOnlyIfItsOwnerIsKnownToBeGone(t *testing.T) {
	server, s := newS3(t)
	end := s.Journal(func() uint64 { return 7 })
	if err := store.WriteAll(t.Context(), s, "data/a", nil); err != nil {
		t.Fatal(err)
	}
	end(false)
	journals := server.Objects("t/_lancekeeper/")
	name := slices.Collect(maps.Keys(journals))[0]
	machine, _, _ := strings.Cut(name, "-")
	dead := exec.Command("true")
	if err := dead.Run(); err != nil {
		t.Fatal(err)
	}
	const day = 24 * time.Hour
	for what, c := range map[string]struct {
		machine string
		pid     int
		age     time.Duration
		want    []store.Made
	}{
		"a live process":          {machine, os.Getppid(), 6 * day, nil},
		"a dead one":              {machine, dead.Process.Pid, 0, []store.Made{{Name: "data/a", Version: 7, MayLand: true}}},
		"one dead for an hour":    {machine, dead.Process.Pid, time.Hour, []store.Made{{Name: "data/a", Version: 7}}},
		"another machine":         {"0123", dead.Process.Pid, 6 * day, nil},
		"the same, after 8 days":  {"0123", dead.Process.Pid, 8 * day, []store.Made{{Name: "data/a", Version: 7}}},
		"a machine without an id": {"", dead.Process.Pid, 0, nil},
	} {
		server.Clear("t/_lancekeeper/")
		server.Age.Store(int64(c.age))
		server.Put(fmt.Sprintf("t/_lancekeeper/%s-%d-A.0.journal", c.machine, c.pid), journals[name])
		got := abandoned(t, s)
		if kept := len(server.Objects("t/_lancekeeper/")) > 0; !slices.Equal(got, c.want) || kept != (c.want == nil) {
			t.Errorf("%s: got %v, and the journal is kept: %t", what, got, kept)
		}
	}
}

func TestS3AJournalOfManyPartsIsSettledWhole(t *testing.T) {
	server, s := newS3(t)
	end := s.Journal(func() uint64 { return 1 })
	const files = 100
	for i := range files {
		if err := store.WriteAll(t.Context(), s, fmt.Sprintf("data/%0800d", i), nil); err != nil {
			t.Fatal(err)
		}
	}
	end(false)
	parts, calls := len(server.Objects("t/_lancekeeper/")), 0
	err := s.Abandoned(t.Context(), func(made []store.Made) error {
		if calls++; len(made) != files {
			t.Errorf("%d of %d names", len(made), files)
		}
		return nil
	})
	if err != nil || parts < 2 || calls != 1 {
		t.Errorf("%d parts were settled in %d calls: %v", parts, calls, err)
	}
}
