package kernel

import (
	"crypto/sha256"
	"math"

	"github.com/klauspost/cpuid/v2"
)

var sumPair = func() pairSummer {
	if cpuid.CPU.Supports(cpuid.SHA, cpuid.SSSE3) {
		return sumPairWithSHAInstructions
	}
	return nil
}()

//go:noescape
func sumPairWithSHAInstructions(sumA, sumB *[sha256.Size]byte, a, b *paddedMessage, blocks int)

var shaConstants = newSHATables()

// Only sha256_amd64.s reads them, which the linter cannot see.
var _ = &shaConstants

type shaTables struct {
	rounds [64]uint32
	// The instructions keep the state as the words F, E, B, A and H, G, D, C.
	initial              [8]uint32
	swapWords, swapWhole [16]byte
}

// newSHATables follows FIPS 180-4: the constants are the first 32 bits of the
// fractions of the cube roots, and square roots, of the first primes.
func newSHATables() (t shaTables) {
	fraction := func(root float64) uint32 { return uint32(uint64(root * (1 << 32))) }
	places := [8]int{3, 2, 7, 6, 1, 0, 5, 4}
	for i, n := 0, 2; i < len(t.rounds); n++ {
		if !isPrime(n) {
			continue
		}
		if t.rounds[i] = fraction(math.Cbrt(float64(n))); i < len(places) {
			t.initial[places[i]] = fraction(math.Sqrt(float64(n)))
		}
		i++
	}
	for i := range byte(16) {
		t.swapWords[i], t.swapWhole[i] = i^3, i^15
	}
	return t
}

func isPrime(n int) bool {
	for divisor := 2; divisor*divisor <= n; divisor++ {
		if n%divisor == 0 {
			return false
		}
	}
	return true
}
