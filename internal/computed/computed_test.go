package computed

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"testing"
)

// The vectors are LanceDB's.
func TestSidecarBytes(t *testing.T) {
	signatures := map[uint32]uint64{0: 0x99d3291ed058fc70, 1: 0xedc6296a41012d76}
	data := encodeSidecar(signatures)
	if got := hex.EncodeToString(data); got != "4353494701020000000000000070fc58d01e29d39901000000762d01416a29c6ed" {
		t.Errorf("encoded as %s", got)
	}
	if !strings.HasPrefix(digestOf(data), "4c23d141fd28237d") || !maps.Equal(decodeSidecar(data), signatures) {
		t.Errorf("digest %s, decoded as %v", digestOf(data), decodeSidecar(data))
	}
	for end := range data {
		if got := decodeSidecar(data[:end]); got != nil {
			t.Errorf("the first %d bytes vouch for %v", end, got)
		}
	}
	if got := (&Column{Expression: "x * 2"}).definitionVersion(); got != "b3eab8162c821f27" {
		t.Errorf("definition version %s", got)
	}
}

func TestSplitPath(t *testing.T) {
	for path, want := range map[string][]string{
		"My Col":    {"My Col"},
		"m.a b.c":   {"m", "a b", "c"},
		"m.`a.b`.c": {"m", "a.b", "c"},
		"m.`a``b`":  {"m", "a`b"},
	} {
		if got := splitPath(path); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", path, got)
		}
	}
}
