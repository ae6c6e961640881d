package kernel

import (
	"math/big"
	"math/rand/v2"
	"testing"
)

func (m magnitude) big() *big.Int {
	n := new(big.Int).SetUint64(m.hi)
	return n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(m.lo))
}

func TestMagnitudeAgainstBigIntegers(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	word := func() uint64 { // runs of ones and zeros find the carries
		return []uint64{0, 1, 1 << rng.IntN(64), ^uint64(0) >> rng.IntN(64), ^uint64(0) << rng.IntN(64), rng.Uint64() >> rng.IntN(64)}[rng.IntN(6)]
	}
	for range 100_000 {
		m, n := magnitude{word(), word()}, magnitude{word(), word()}
		want := new(big.Int).Mul(m.big(), n.big())
		if got, fits := m.times(n); fits != (want.BitLen() <= 128) || fits && got.big().Cmp(want) != 0 {
			t.Fatalf("%v * %v = %v, %v", m.big(), n.big(), got.big(), fits)
		}
		if n != (magnitude{}) {
			want, rest := new(big.Int).QuoRem(m.big(), n.big(), new(big.Int))
			if quotient, remainder := m.divide(n); quotient.big().Cmp(want) != 0 || remainder.big().Cmp(rest) != 0 {
				t.Fatalf("%v / %v = %v, remainder %v", m.big(), n.big(), quotient.big(), remainder.big())
			}
		}
		if want, _ := m.big().Float64(); m.float() != want || want < 0x1p128 && magnitudeOfFloat(want).float() != want {
			t.Fatalf("%v as a float is %v", m.big(), m.float())
		}
		if got := string(m.appendDigits(nil)); got != m.big().String() {
			t.Fatalf("%v is written %s", m.big(), got)
		}
	}
}
