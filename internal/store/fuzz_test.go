package store

import (
	"io/fs"
	"slices"
	"testing"

	"lancekeeper/internal/fuzzing"
)

// A journal that a power loss has cut short must give the start of what it held.
func FuzzJournal(f *testing.F) {
	f.Add(journalHeader+"boot\n12 data/a-lk.lance\n345 _versions/.tmp-lk-A\n6 ../a\n", uint(60))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		var whole []Made
		fuzzing.InProportion(t, len(text), func() { _, whole, _ = parseJournal(text) })
		_, start, _ := parseJournal(text[:cut%uint(len(text)+1)])
		if len(start) > len(whole) || !slices.Equal(start, whole[:len(start)]) {
			t.Errorf("%v is not the start of %v", start, whole)
		}
		if slices.ContainsFunc(whole, func(m Made) bool { return !fs.ValidPath(m.Name) }) {
			t.Errorf("a name leads out of the table: %v", whole)
		}
	})
}
