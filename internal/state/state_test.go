package state

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
)

func rows(offsets ...uint32) Rows { return RowsOf(roaring.BitmapOf(offsets...)) }

// The bytes of format 1, which every later release must go on reading.
const format1Body = `{"table":"/db/t.lance","entries":[{"field":3,"fragment":7,"basis":"abc","version":9,` +
	`"deletions":"_deletions/7-1-2.arrow","followed":true,"failed":"OjAAAAEAAAAAAAEAEAAAAAIABQA=",` +
	`"errors":[{"offset":2,"message":"division by zero"}]}],"columns":{"3":{"last_fill":"2026-01-02T03:04:05Z"}}}`

func TestFormat1(t *testing.T) {
	dir := Dir(t.TempDir())
	stored := append(header(1, []byte(format1Body)), format1Body...)
	if err := os.WriteFile(dir.path("/db/t.lance"), stored, 0o600); err != nil {
		t.Fatal(err)
	}
	cache, err := dir.Load("/db/t.lance")
	entry := cache.Entries[Key{3, 7}]
	if err != nil || entry.Basis != "abc" || !entry.Followed || !slices.Equal(entry.Failed.Within(0, 10), []int32{2, 5}) ||
		!cache.Columns[3].LastFill.Equal(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)) {
		t.Fatalf("got %+v, %v", cache, err)
	}
	cache.Entries[Key{4, 300}] = Entry{Basis: "de", Version: 9, Deletions: "f", Followed: true}
	if err := dir.Save("/db/t.lance", cache); err != nil {
		t.Fatal(err)
	}
	if saved, _ := os.ReadFile(dir.path("/db/t.lance")); string(saved) != string(header(2, []byte(format2Body)))+format2Body {
		t.Errorf("saved as %q", saved)
	}
}

const format2Body = format1Body + "\n\x04\xac\x02\x09\x01\x02de\x01f"

func TestEveryFieldOfAnEntryIsSaved(t *testing.T) {
	full := reflect.ValueOf(Entry{"a", 1, "d", true, true, true, rows(1), []RowError{{Message: "\n"}}, rows(2), rows(3), true})
	cache := NewCache()
	for i := range full.NumField() {
		var entry Entry
		reflect.ValueOf(&entry).Elem().Field(i).Set(full.Field(i))
		cache.Entries[Key{1, uint64(i)}] = entry
	}
	data, _ := encode("t", cache)
	loaded, _ := decode(data)
	for key, entry := range cache.Entries {
		want, _ := json.Marshal(entry)
		if got, _ := json.Marshal(loaded.Entries[key]); string(got) != string(want) {
			t.Errorf("saved %s, loaded %s", want, got)
		}
	}
}

func TestAnyDamageEmptiesTheCache(t *testing.T) {
	dir := Dir(t.TempDir())
	stored := append(header(2, []byte(format2Body)), format2Body...)
	for i := range stored {
		flipped := slices.Clone(stored)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, stored[:i]} {
			if err := os.WriteFile(dir.path("t"), damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			if cache, err := dir.Load("t"); err == nil || len(cache.Entries) > 0 {
				t.Fatalf("believed %s", damaged)
			}
		}
	}
}

func TestAfterDeleting(t *testing.T) {
	entry := Entry{Failed: rows(1, 2), Errors: []RowError{{Offset: 1, Message: "bad"}}, Waiting: rows(3)}
	if after, ok := entry.AfterDeleting("d", rows(2, 3)); !ok || after.Failed.Count() != 1 || !after.Waiting.IsZero() {
		t.Errorf("got %+v, %t", after, ok)
	}
	if _, ok := entry.AfterDeleting("d", rows(1)); ok {
		t.Error("kept a failed row without any message")
	}
	entry.Stopped = true
	if _, ok := entry.AfterDeleting("d", rows(1, 2)); ok {
		t.Error("a fragment stays stopped without its failed rows")
	}
}

func TestASaveTakesOverWhatAKilledOneLeft(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := os.WriteFile(dir.path("t")+stagingSuffix, make([]byte, 1000), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := dir.Save("t", Cache{URL: "u"}); err != nil {
		t.Fatal(err)
	}
	files, _ := os.ReadDir(string(dir))
	if cache, err := dir.Load("t"); cache.URL != "u" || len(files) != 1 {
		t.Errorf("loaded %+v from %v: %v", cache, files, err)
	}
}
