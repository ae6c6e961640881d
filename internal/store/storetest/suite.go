// Package storetest holds what tests of every Store and its users share.
package storetest

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"lancekeeper/internal/store"
)

// Suite checks the contract of Store. open returns an empty one.
func Suite(t *testing.T, open func(t *testing.T) store.Store) {
	for name, check := range map[string]func(*testing.T, store.Store){
		"ranges":        ranges,
		"missing":       missing,
		"abort":         abort,
		"one winner":    oneWinner,
		"outside names": outsideNames,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(t)) })
	}
}

func ranges(t *testing.T, s store.Store) {
	if err := store.WriteAll(t.Context(), s, "a/b/c", []byte("0123456789")); err != nil {
		t.Fatal(err)
	}
	f, err := s.Open(t.Context(), "a/b/c")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	got := make([]byte, 3)
	if _, err := f.ReadAt(got, 4); err != nil || string(got) != "456" || f.Size() != 10 {
		t.Errorf("read %q of %d bytes: %v", got, f.Size(), err)
	}
	wantEntries(t, s, "a", store.Entry{Name: "b", IsDir: true})
	wantEntries(t, s, "a/b", store.Entry{Name: "c"})
}

func missing(t *testing.T, s store.Store) {
	if _, err := s.Open(t.Context(), "a/b"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Open: %v", err)
	}
	if err := s.Remove(t.Context(), "a/b"); err != nil {
		t.Errorf("Remove: %v", err)
	}
	wantEntries(t, s, "a")
}

func abort(t *testing.T, s store.Store) {
	w, err := s.Create(t.Context(), "a/b")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write(make([]byte, 3<<20)); err != nil {
		t.Fatal(err)
	}
	w.Abort()
	wantEntries(t, s, "a")
}

func oneWinner(t *testing.T, s store.Store) {
	var wins, winner atomic.Int64
	var wg sync.WaitGroup
	for i := range int64(8) {
		wg.Go(func() {
			err := s.PutIfAbsent(t.Context(), "a/b", fmt.Append(nil, i))
			if err == nil {
				wins.Add(1)
				winner.Store(i)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	got, err := store.ReadAll(t.Context(), s, "a/b")
	if err != nil || wins.Load() != 1 || string(got) != fmt.Sprint(winner.Load()) {
		t.Errorf("%d puts won, the last was %d, the file holds %q: %v", wins.Load(), winner.Load(), got, err)
	}
	wantEntries(t, s, "a", store.Entry{Name: "b"})
}

func outsideNames(t *testing.T, s store.Store) {
	for _, name := range []string{"../x", "/x", "a/../../x", ""} {
		if _, err := s.Open(t.Context(), name); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("Open(%q): %v", name, err)
		}
	}
}

func wantEntries(t *testing.T, s store.Store, dir string, want ...store.Entry) {
	t.Helper()
	if got, err := s.List(t.Context(), dir); err != nil || !slices.Equal(got, want) {
		t.Errorf("List(%q) = %v, %v; want %v", dir, got, err, want)
	}
}
