// Package storetest holds what tests of every Store and its users share.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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
		"sizes":         sizes,
		"journal":       journal,
		"cancelled":     cancelled,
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

func sizes(t *testing.T, s store.Store) {
	for _, size := range []int{0, 1, 128 << 10, 5 << 20, 5<<20 + 1} {
		name, data := fmt.Sprint("a/é +%", size), make([]byte, size)
		_, _ = rand.Read(data)
		if err := store.WriteAll(t.Context(), s, name, data); err != nil {
			t.Fatal(err)
		}
		f, err := s.Open(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, size+1)
		if n, err := f.ReadAt(got, 0); !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], data) || f.Size() != int64(size) {
			t.Errorf("read %d of %d bytes: %v", n, size, err)
		}
		if whole, err := store.ReadAll(t.Context(), s, name); err != nil || !bytes.Equal(whole, data) {
			t.Errorf("ReadAll of %d bytes: %v", size, err)
		}
		wantEntries(t, s, "a", store.Entry{Name: name[2:]})
		if err := errors.Join(f.Close(), s.Remove(t.Context(), name)); err != nil {
			t.Fatal(err)
		}
		if there, err := store.Exists(t.Context(), s, name); there || err != nil {
			t.Errorf("it outlives its removal: %v", err)
		}
	}
}

func journal(t *testing.T, s store.Store) {
	wantAbandoned := func(when string, want ...string) {
		var got []string
		err := s.Abandoned(t.Context(), func(made []store.Made) error {
			for _, m := range made {
				got = append(got, fmt.Sprint(m.Name, m.Version))
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v are abandoned: %v", when, got, err)
		}
	}
	for _, name := range []string{"tidy", "untidy"} {
		end := s.Journal(func() uint64 { return 7 })
		if err := store.WriteAll(t.Context(), s, name, nil); err != nil {
			t.Fatal(err)
		}
		wantAbandoned("while its owner is at work")
		end(name == "tidy")
	}
	wantAbandoned("after an untidy end", "untidy7")
	wantAbandoned("once it is settled")
}

func cancelled(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, listErr := s.List(ctx, "a")
	for _, err := range []error{listErr, store.WriteAll(ctx, s, "a/b", nil), s.PutIfAbsent(ctx, "a/b", nil)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
	wantEntries(t, s, "a")
}

func wantEntries(t *testing.T, s store.Store, dir string, want ...store.Entry) {
	t.Helper()
	if got, err := s.List(t.Context(), dir); err != nil || !slices.Equal(got, want) {
		t.Errorf("List(%q) = %v, %v; want %v", dir, got, err, want)
	}
}
