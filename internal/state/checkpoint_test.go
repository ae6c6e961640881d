package state

import (
	"os"
	"slices"
	"testing"

	"lancekeeper/internal/computed"
)

func TestADamagedCheckpointNeverGivesAWrongResult(t *testing.T) {
	w := Workspace(t.TempDir())
	writer := w.NewCheckpoint(7, 3)
	keys := []computed.RowKey{{Hi: 3}, {Lo: 2}, {Hi: 1}}
	for _, err := range []error{
		writer.Append(keys[:2], Block{Body: []byte("first")}),
		writer.Append(keys[2:], Block{Failed: true, Body: []byte("why")}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	found := func() (n int) {
		c := w.Checkpoints()
		for i, key := range keys {
			if place, ok := c.Find(key); !ok {
				continue
			} else if block, ok, _ := c.Read(t.Context(), place.Block); ok {
				if n++; string(block.Body) != []string{"first", "first", "why"}[i] || block.Failed != (i == 2) || int(place.Row) != i%2 {
					t.Errorf("key %d: row %d of %+v", i, place.Row, block)
				}
			}
		}
		return n
	}
	if n := found(); n != 3 {
		t.Fatalf("found %d", n)
	}
	whole, _ := os.ReadFile(writer.path)
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x81
		for _, damaged := range [][]byte{flipped, whole[:at]} {
			if err := os.WriteFile(writer.path, damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			if found() == 3 {
				t.Errorf("damage at byte %d went unnoticed", at)
			}
		}
	}
}

func TestAValueBeatsAnEarlierFailure(t *testing.T) {
	w, key := Workspace(t.TempDir()), computed.RowKey{Lo: 1}
	for fragment, failed := range []bool{true, false, true} {
		if err := w.NewCheckpoint(uint64(fragment), 1).Append([]computed.RowKey{key}, Block{Failed: failed}); err != nil {
			t.Fatal(err)
		}
	}
	c := w.Checkpoints()
	place, _ := c.Find(key)
	if block, ok, _ := c.Read(t.Context(), place.Block); !ok || block.Failed {
		t.Errorf("got %+v, %t", block, ok)
	}
}
