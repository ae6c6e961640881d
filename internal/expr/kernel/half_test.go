package kernel

import (
	"math"
	"testing"
)

func TestEveryHalfIsNearestBetweenItsTies(t *testing.T) {
	for h := range uint16(halfInfinity) {
		v, next := float64(fromHalf(h)), min(float64(fromHalf(h+1)), 1<<16)
		tie := (v + next) / 2
		for f, want := range map[float64]uint16{v: h, math.Nextafter(tie, 0): h, tie: h + h&1, math.Nextafter(tie, next): h + 1} {
			if ToHalf(f) != want || ToHalf(-f) != want|halfSign {
				t.Fatalf("%v gives %#x, want %#x", f, ToHalf(f), want)
			}
		}
	}
	for h, want := range map[uint16]float32{1: 0x1p-24, 0x3c00: 1, 0xc100: -2.5, 0x7bff: 65504} {
		if got := fromHalf(h); got != want {
			t.Errorf("%#x is %v, want %v", h, got, want)
		}
	}
}
