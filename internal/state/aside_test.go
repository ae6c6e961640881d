package state

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/store"
)

func TestResultsAsideAreFoundAcrossFilesAndNeverWrong(t *testing.T) {
	ctx, root, w, next := t.Context(), t.TempDir(), Workspace(t.TempDir()), &computed.Declaration{Salt: "s"}
	table, growing := store.NewLocal(root), NewAside(next)
	keyOf := func(letter byte) computed.RowKey { return computed.RowKey{Hi: uint64(letter)} }
	for _, letters := range []string{"db", "eac"} {
		for _, letter := range []byte(letters) {
			if err := w.NewCheckpoint(1, 1).Append([]computed.RowKey{keyOf(letter)}, Block{Body: []byte{letter}}); err != nil {
				t.Fatal(err)
			}
		}
		if err := growing.Take(ctx, table, w); err != nil || w.HasCheckpoint(1) {
			t.Fatalf("the checkpoints have not moved: %v", err)
		}
		if err := growing.Load(ctx, table); err != nil {
			t.Fatal(err)
		}
	}
	found := func(a *Aside) (n int) {
		if err := a.Load(ctx, table); err != nil {
			t.Fatal(err)
		}
		for _, letter := range []byte("abcde") {
			if place, ok := a.Find(keyOf(letter)); !ok {
				continue
			} else if block, ok, _ := a.Read(ctx, place.Block); ok {
				if n++; string(block.Body) != string(letter) {
					t.Errorf("%c has the result %q", letter, block.Body)
				}
			}
		}
		return n
	}
	if n := found(growing); n != 5 || growing.Rows() != 5 {
		t.Fatalf("found %d of %d", n, growing.Rows())
	}
	files, _ := filepath.Glob(filepath.Join(root, growing.folder, "*"))
	whole, _ := os.ReadFile(files[0])
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x81
		for _, damaged := range [][]byte{flipped, whole[:at]} {
			if err := os.WriteFile(files[0], damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			if n := found(NewAside(next)); n == 5 || n < 2 {
				t.Errorf("found %d results with damage at byte %d", n, at)
			}
		}
	}
}
