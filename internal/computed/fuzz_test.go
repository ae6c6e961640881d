package computed

import (
	"maps"
	"testing"

	"lancekeeper/internal/fuzzing"
)

func FuzzSignatures(f *testing.F) {
	f.Add(encodeSidecar(map[uint32]uint64{0: 1, 7: 1 << 63}))
	f.Add([]byte(sidecarHeader + "\xff\xff\xff\xff"))
	f.Add([]byte(`{"0": "99d3291ed058fc70", "1": "x"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzing.InProportion(t, len(data), func() {
			for _, signatures := range []map[uint32]uint64{decodeSidecar(data), decodeInline(string(data))} {
				if again := decodeSidecar(encodeSidecar(signatures)); !maps.Equal(again, signatures) {
					t.Errorf("%v came back as %v", signatures, again)
				}
			}
		})
	})
}
