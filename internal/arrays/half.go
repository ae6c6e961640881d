package arrays

import "math"

// A float16 is held as its bits.
const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
	halfQuiet    = 0x0200
	halfFraction = 0x03ff
	// halfShift is how many more bits of fraction a float32 has.
	halfShift = 13
)

// HalfOverflow is the least value that rounds to the infinity of float16.
const HalfOverflow = 65520

// FromHalf returns the value of a float16.
func FromHalf(h uint16) float32 {
	sign, rest := uint32(h&halfSign)<<16, uint32(h&^halfSign)
	switch {
	case rest > halfInfinity:
		rest |= halfQuiet
		fallthrough
	case rest == halfInfinity:
		return math.Float32frombits(sign | 0x7f800000 | rest&halfFraction<<halfShift)
	}
	return math.Float32frombits(sign|rest<<halfShift) * 0x1p112 // the difference of the exponents' biases
}

// ToHalf returns the bits of the float16 nearest to f, the even one on a tie.
func ToHalf(f float64) uint16 {
	sign, size := uint16(math.Float64bits(f)>>48)&halfSign, math.Abs(f)
	switch {
	case math.IsNaN(f):
		return sign | halfInfinity | halfQuiet | uint16(math.Float64bits(f)>>42)&halfFraction
	case size >= HalfOverflow:
		return sign | halfInfinity
	}
	_, exponent := math.Frexp(max(size, 0x1p-14))
	// The leading bit of the rounded value adds one to the exponent, and a carry does so too.
	return sign | (uint16(exponent+13)<<10 + uint16(math.RoundToEven(math.Ldexp(size, 11-exponent))))
}
