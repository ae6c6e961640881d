package file

import (
	"cmp"
	"io"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

func TestASlowPageHoldsUpOnlyItsOwnLeaf(t *testing.T) {
	w := NewWriter(io.Discard, V22)
	w.ShareEncoding(4)
	var leaves []*leafWriter
	for id, name := range []string{"slow", "quick"} {
		c, err := w.AddColumn(&schema.Field{ID: int32(id), Name: name, LogicalType: "int32"})
		if err != nil {
			t.Fatal(err)
		}
		for rows := 1; rows <= 2; rows++ {
			if err := cmp.Or(c.Append(arrays.Zeros(arrow.PrimitiveTypes.Int32, rows)), w.flush(c.leaves[0])); err != nil {
				t.Fatal(err)
			}
		}
		leaves = append(leaves, c.leaves[0])
	}
	slow, quick, first := leaves[0], leaves[1], <-w.queue.unclaimed
	w.EncodePages()
	if err := w.writePages(4); err != nil || len(slow.pages) != 0 || len(quick.pages) != 2 {
		t.Fatalf("%d and %d pages are written: %v", len(slow.pages), len(quick.pages), err)
	}
	first.encode(V22)
	if err := w.writePages(4); err != nil || len(slow.pages) != 2 || slow.pages[0].GetLength() != 1 {
		t.Errorf("the slow leaf has %v: %v", slow.pages, err)
	}
}
