// Package charset holds sets of characters, and the Unicode properties as
// LanceDB has them. Go's tables will not do: they are of Unicode 15, while
// LanceDB's patterns follow Unicode 16 and its string functions Unicode 17.
package charset

import (
	"cmp"
	"slices"
	"unicode"
)

// Range is the characters from Lo to Hi, both included.
type Range struct{ Lo, Hi rune }

// Set is sorted ranges that neither overlap nor touch. It is never modified.
type Set []Range

// The surrogates are in no text, and so in no set.
const lastBeforeSurrogates, firstAfterSurrogates = 0xD7FF, 0xE000

// All is every character.
var All = Set{{0, lastBeforeSurrogates}, {firstAfterSurrogates, unicode.MaxRune}}

// Of returns the set of the ranges, which may be in any order and overlap.
func Of(ranges ...Range) Set {
	var merged Set
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.Lo, b.Lo) }) {
		if last := len(merged) - 1; last >= 0 && r.Lo <= merged[last].Hi+1 {
			merged[last].Hi = max(merged[last].Hi, r.Hi)
		} else {
			merged = append(merged, r)
		}
	}
	return merged.Intersect(All)
}

// Has reports whether c is in s.
func (s Set) Has(c rune) bool {
	lo, hi := 0, len(s)
	for lo < hi {
		switch mid := (lo + hi) / 2; {
		case c < s[mid].Lo:
			hi = mid
		case c > s[mid].Hi:
			lo = mid + 1
		default:
			return true
		}
	}
	return false
}

// IsASCII reports whether s holds nothing but ASCII.
func (s Set) IsASCII() bool { return len(s) == 0 || s[len(s)-1].Hi <= unicode.MaxASCII }

// Union returns what is in either set.
func (s Set) Union(other Set) Set { return Of(slices.Concat(s, other)...) }

// Intersect returns what is in both sets.
func (s Set) Intersect(other Set) Set {
	var both Set
	for len(s) > 0 && len(other) > 0 {
		if lo, hi := max(s[0].Lo, other[0].Lo), min(s[0].Hi, other[0].Hi); lo <= hi {
			both = append(both, Range{lo, hi})
		}
		if s[0].Hi < other[0].Hi {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

// Without returns what is in s and not in other.
func (s Set) Without(other Set) Set {
	gaps, next := make(Set, 0, len(other)+1), rune(0)
	for _, r := range other {
		if next < r.Lo {
			gaps = append(gaps, Range{next, r.Lo - 1})
		}
		next = r.Hi + 1
	}
	return s.Intersect(append(gaps, Range{next, unicode.MaxRune}))
}

// Folded returns s with every other case of its characters.
func (s Set) Folded() Set {
	all := slices.Clone(s)
	for _, r := range s.Intersect(withOtherCases()) {
		for c := r.Lo; c <= r.Hi; c++ {
			for _, other := range Orbit(c) {
				all = append(all, Range{other, other})
			}
		}
	}
	return Of(all...)
}
