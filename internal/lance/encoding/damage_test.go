package encoding

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"

	"lancekeeper/internal/fuzzing"
	"lancekeeper/internal/lance/fault"
)

func TestZstdSizesAreCheckedBeforeTheyAreAllocated(t *testing.T) {
	noise := make([]byte, 300_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	encoder, _ := zstd.NewWriter(nil)
	for _, plain := range [][]byte{noise, make([]byte, 1<<20), bytes.Repeat(noise[:999], 999), noise[:1], nil} {
		frame := encoder.EncodeAll(plain, nil)
		if got, err := expandZstd(nil, append(le.AppendUint64(nil, uint64(len(plain))), frame...)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%d bytes came back as %d: %v", len(plain), len(got), err)
		}
		fuzzing.InProportion(t, 0, func() {
			if _, err := expandZstd(nil, append(le.AppendUint64(nil, 1<<30), frame...)); !errors.Is(err, fault.ErrCorrupt) {
				t.Errorf("%d bytes that claim 1 GiB: %v", len(plain), err)
			}
		})
	}
}

func TestARowOfHugeNullsIsRefused(t *testing.T) {
	const items = 1000
	s := &Shape{Kind: Fixed, ItemBytes: 8, Dims: []int{8 << 20}, Layers: []Layer{{Nullable: true}, {List: true}}}
	var row Batch
	row.AppendEntries(items, NullAt(0), 1, 0)
	encoded := new(Encoder).encodeValueless(s, &row, numberLevels(s, &row))
	var buffers []Buffer
	for _, b := range encoded.Buffers {
		buffers = append(buffers, Buffer{bytes.NewReader(b), 0, int64(len(b))})
	}
	page, err := OpenPage(encoded.Layout, s, 1, buffers)
	if err != nil {
		t.Fatal(err)
	}
	fuzzing.InProportion(t, 4*items, func() {
		if err := page.Read(&Batch{}, 0, 1); !errors.Is(err, errHugeRow) {
			t.Errorf("got %v", err)
		}
	})
}
