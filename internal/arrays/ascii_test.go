package arrays

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomASCII(random *rand.Rand, n int) []byte {
	text := make([]byte, n)
	for i := range text {
		text[i] = byte(random.IntN(128))
	}
	return text
}

func TestIsASCIISeesEveryByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 400 {
		text := randomASCII(random, n)
		for _, isASCII := range []func([]byte) bool{IsASCII, isASCIIPortably} {
			if !isASCII(text) {
				t.Fatalf("%d bytes of ASCII are refused", n)
			}
			for i := range text {
				if text[i] ^= 0x80; isASCII(text) {
					t.Fatalf("byte %d of %d is missed", i, n)
				}
				text[i] ^= 0x80
			}
		}
	}
}

func TestFlipCaseAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for n := range 300 {
		text := randomASCII(random, n)
		for first, want := range map[byte][]byte{'A': bytes.ToLower(text), 'a': bytes.ToUpper(text)} {
			for _, flip := range []func([]byte, byte){FlipCase, flipCasePortably} {
				got := append(slices.Clone(text), first)
				if flip(got[:n], first); !bytes.Equal(got[:n], want) || got[n] != first {
					t.Fatalf("%q became %q", text, got)
				}
			}
		}
	}
}

func TestByteSetFindsItsFirstMember(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 20_000 {
		var set ByteSet
		members, text := make([]byte, random.IntN(8)), randomASCII(random, random.IntN(80))
		for i := range members {
			members[i] = byte(random.IntN(256))
			set.Add(members[i])
		}
		if len(text) > 0 && random.IntN(2) == 0 {
			text[random.IntN(len(text))] |= 0x80
		}
		want := slices.IndexFunc(text, func(b byte) bool { return slices.Contains(members, b) })
		if want < 0 {
			want = len(text)
		}
		if got := set.Skip(string(text)); got != want {
			t.Fatalf("%q in %q: %d, want %d", members, text, got, want)
		}
	}
}

func BenchmarkASCII(b *testing.B) {
	text := randomASCII(rand.New(rand.NewPCG(7, 8)), 64<<10)
	whole := string(text)
	for name, run := range map[string]func(){
		"IsASCII":  func() { IsASCII(text) },
		"FlipCase": func() { FlipCase(text, 'A') },
		"Skip":     func() { new(ByteSet).Skip(whole) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				run()
			}
		})
	}
}
