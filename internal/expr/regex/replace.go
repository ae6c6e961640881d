package regex

import "math"

// ReplaceInEach replaces the first limit matches, or all if limit is negative, in texts that
// lie back to back in data. It searches and copies across their borders, so a text without a
// match costs next to nothing. Both offsets and ends have an entry more than there are texts.
//
// It returns false if the texts must be taken one by one: the pattern is not simple or can match
// the empty text, the search is hard, there are very many matches, or out would pass mostBytes.
func ReplaceInEach[O int32 | int64](re *Regexp, t Template, limit int, data string, offsets []O, mostBytes int) (out []byte, ends []O, ok bool) {
	c := re.simple
	if c == nil || c.mayBeEmpty || c.isAnchored() {
		return nil, nil, false
	}
	if limit < 0 {
		limit = math.MaxInt
	}
	data = data[:offsets[len(offsets)-1]]
	copied, next, matchesLeft := int(offsets[0]), -1, maxOffsets/c.width
	w := walk{slots: make([]int, c.width), budget: budgetFor(data[copied:])}
	out, ends = make([]byte, 0, min(len(data)-copied, mostBytes)), make([]O, len(offsets))
	for row, end := range offsets[1:] {
		start, end := int(offsets[row]), int(end)
		w.s = data[start:end]
		for at, left := start, limit; left > 0 && at < end; {
			// next is the first byte from at on that can open a match, in this text or a later one.
			if next < at {
				next = at + c.opens.Skip(data[at:])
			}
			if next >= end {
				break
			}
			after, matched := w.try(c, next-start)
			if at = start + after; matched {
				out = t.Append(append(out, data[copied:next]...), w.s, w.slots, mostBytes)
				copied, left, matchesLeft = at, left-1, matchesLeft-1
			}
			if w.budget <= 0 || matchesLeft < 0 || len(out) > mostBytes {
				return nil, nil, false
			}
		}
		ends[row+1] = O(len(out) + end - copied)
	}
	if len(out)+len(data)-copied > mostBytes {
		return nil, nil, false
	}
	return append(out, data[copied:]...), ends, true
}
