package state

import (
	"encoding/base64"

	"github.com/RoaringBitmap/roaring/v2"
)

// Rows is an immutable set of row offsets. The zero value is empty.
type Rows struct{ bitmap *roaring.Bitmap }

// RowsOf wraps a bitmap that the caller no longer changes.
func RowsOf(b *roaring.Bitmap) Rows {
	if b == nil || b.IsEmpty() {
		return Rows{}
	}
	return Rows{b}
}

// IsZero reports whether the set is empty.
func (r Rows) IsZero() bool { return r.bitmap == nil }

// Count is the size of the set.
func (r Rows) Count() int64 {
	if r.IsZero() {
		return 0
	}
	return int64(r.bitmap.GetCardinality())
}

// Bitmap returns a copy of the set.
func (r Rows) Bitmap() *roaring.Bitmap {
	if r.IsZero() {
		return roaring.New()
	}
	return r.bitmap.Clone()
}

// Contains reports whether a row is in the set.
func (r Rows) Contains(offset uint32) bool { return !r.IsZero() && r.bitmap.Contains(offset) }

// Union returns the rows in either set.
func (r Rows) Union(other Rows) Rows {
	switch {
	case r.IsZero():
		return other
	case other.IsZero():
		return r
	}
	return Rows{roaring.Or(r.bitmap, other.bitmap)}
}

// Minus returns the rows that are not in other.
func (r Rows) Minus(other Rows) Rows {
	if r.IsZero() || other.IsZero() {
		return r
	}
	return RowsOf(roaring.AndNot(r.bitmap, other.bitmap))
}

// Within returns the rows among the n from start, counted from start.
func (r Rows) Within(start int64, n int) []int32 {
	if r.IsZero() {
		return nil
	}
	var rows []int32
	it := r.bitmap.Iterator()
	it.AdvanceIfNeeded(uint32(start))
	for it.HasNext() && int64(it.PeekNext()) < start+int64(n) {
		rows = append(rows, int32(int64(it.Next())-start))
	}
	return rows
}

// NextOutside returns the first row from start on that is not in the set.
func (r Rows) NextOutside(start int64) int64 {
	if r.IsZero() {
		return start
	}
	it := r.bitmap.Iterator()
	for it.AdvanceIfNeeded(uint32(start)); it.HasNext() && int64(it.Next()) == start; {
		start++
	}
	return start
}

// MarshalText gives portable Roaring in base64.
func (r Rows) MarshalText() ([]byte, error) {
	if r.IsZero() {
		return nil, nil
	}
	data, err := r.bitmap.ToBytes()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText reverses MarshalText.
func (r *Rows) UnmarshalText(text []byte) error {
	b := roaring.New()
	if len(text) > 0 {
		if _, err := b.FromBase64(string(text)); err != nil {
			return err
		}
	}
	if err := b.Validate(); err != nil {
		return err
	}
	*r = RowsOf(b)
	return nil
}
