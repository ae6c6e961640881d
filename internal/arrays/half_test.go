package arrays

import (
	"math"
	"testing"
)

func TestEveryHalfIsNearestBetweenItsTies(t *testing.T) {
	for h := range uint16(halfInfinity) {
		v, next := float64(FromHalf(h)), min(float64(FromHalf(h+1)), 1<<16)
		tie := (v + next) / 2
		for f, want := range map[float64]uint16{v: h, math.Nextafter(tie, 0): h, tie: h + h&1, math.Nextafter(tie, next): h + 1} {
			if ToHalf(f) != want || ToHalf(-f) != want|halfSign {
				t.Fatalf("%v gives %#x, want %#x", f, ToHalf(f), want)
			}
		}
	}
	for h, want := range map[uint16]float32{1: 0x1p-24, 0x3c00: 1, 0xc100: -2.5, 0x7bff: 65504} {
		if got := FromHalf(h); got != want {
			t.Errorf("%#x is %v, want %v", h, got, want)
		}
	}
}

func TestEveryHalfFloatRoundsToNearestEven(t *testing.T) {
	for half := range uint16(0x7bff) {
		low, middle := float64(FromHalf(half)), (float64(FromHalf(half))+float64(FromHalf(half+1)))/2
		if ToHalf(low) != half || ToHalf(-low) != half|0x8000 || ToHalf(middle) != half+half%2 || ToHalf(math.Nextafter(middle, 1e9)) != half+1 {
			t.Fatalf("rounding is wrong around %#x", half)
		}
	}
	if FromHalf(0x3c00) != 1 || FromHalf(0x7bff) != 65504 || FromHalf(1) != 0x1p-24 {
		t.Error("the scale is wrong")
	}
}
