// Package seed keeps the statistics of Lance's zone maps: it plants them in
// data files as seeds, harvests them from there or scans for them, and reads
// and writes the index files that hold them.
package seed

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// zone is the statistics of a run of physical rows.
type zone struct {
	start, length uint64
	nulls, nans   uint32
	// Nulls and NaNs take no part in the bounds, unless lacksSigns is set.
	min, max bound
	// negativeNaNs are those of nans whose sign bit is set.
	negativeNaNs uint32
	// lacksSigns marks a zone with NaNs as version 0 stores it: negativeNaNs is
	// unknown, and a NaN has taken the place of max.
	lacksSigns bool
}

// withoutSigns returns the zone as version 0 stores it, which loses the signs of NaNs.
func (z zone) withoutSigns(order *ordering) zone {
	if z.nans > 0 {
		z.max, z.negativeNaNs, z.lacksSigns = order.nan, 0, true
	}
	return z
}

func (z zone) end() uint64 { return z.start + z.length }

func (z zone) hasOrderedValues() bool { return z.length > uint64(z.nulls)+uint64(z.nans) }

// Summary is what a zone map holds of one fragment.
type Summary struct {
	zones []zone
	nulls *roaring.Bitmap // offsets of the null rows; nil if unknown
}

// fits reports whether a zone map of this version can hold the summary.
func (s Summary) fits(version int32) bool {
	return version == 0 || !slices.ContainsFunc(s.zones, func(z zone) bool { return z.lacksSigns })
}

// equal compares two summaries, whose null rows must be known.
func (s Summary) equal(other Summary) bool {
	return reflect.DeepEqual(s.zones, other.zones) && s.nulls.Equals(other.nulls)
}

// summarizer cuts a column into zones as its batches go by. Deleted rows count
// like any other, which only widens a zone and stays true after a restore.
type summarizer struct {
	order       *ordering
	rowsPerZone uint64
	summary     Summary
}

func newSummarizer(t arrow.DataType, rowsPerZone uint64) *summarizer {
	return &summarizer{orderingOf(t), rowsPerZone, Summary{nulls: roaring.New()}}
}

func (s *summarizer) observe(values arrow.Array) {
	for from := 0; from < values.Len(); {
		z := s.openZone()
		rows := int(min(s.rowsPerZone-z.length, uint64(values.Len()-from)))
		s.add(z, values, from, from+rows)
		z.length += uint64(rows)
		from += rows
	}
}

func (s *summarizer) openZone() *zone {
	zones := &s.summary.zones
	if n := len(*zones); n == 0 || (*zones)[n-1].length == s.rowsPerZone {
		*zones = append(*zones, zone{start: uint64(n) * s.rowsPerZone})
	}
	return &(*zones)[len(*zones)-1]
}

func (s *summarizer) add(z *zone, values arrow.Array, from, to int) {
	hasNulls := values.NullN() > 0
	var value func(int) bound
	if s.order != nil && values.NullN() < values.Len() {
		value = arrays.RawValues(values)
	} else if !hasNulls {
		return
	}
	least, greatest := z.min, z.max
	for row := from; row < to; row++ {
		if hasNulls && values.IsNull(row) {
			z.nulls++
			s.summary.nulls.Add(uint32(z.end()) + uint32(row-from))
			continue
		}
		if value == nil {
			continue
		}
		switch v := value(row); {
		case s.order.holdsNaN(v):
			z.nans++
			if isNegative(v) {
				z.negativeNaNs++
			}
		case least == nil:
			least, greatest = v, v
		case s.order.compare(v, least) < 0:
			least = v
		case s.order.compare(v, greatest) > 0:
			greatest = v
		}
	}
	// The bounds are copied, or each would keep its whole batch alive.
	z.min, z.max = slices.Clone(least), slices.Clone(greatest)
}

// finish returns the summary and starts over.
func (s *summarizer) finish() Summary {
	summary := s.summary
	summary.nulls.RunOptimize()
	s.summary = Summary{nulls: roaring.New()}
	return summary
}

// validate checks what it can without the data, since Lance checks none of it, and
// infers the null rows where the counts determine them. Lance's scan skips deleted
// rows, so those need neither a zone nor bounds.
func (s *Summary) validate(t arrow.DataType, rows uint64, deleted *roaring.Bitmap) error {
	order := orderingOf(t)
	nulls := s.nulls
	if nulls == nil {
		nulls = roaring.New()
	}
	var end, counted uint64
	for _, z := range s.zones {
		if z.start < end || z.start >= rows || z.length == 0 || z.length > rows-z.start {
			return fmt.Errorf("the zone at row %d overlaps another or leaves the fragment", z.start)
		}
		if s.nulls == nil && uint64(z.nulls) == z.length {
			nulls.AddRange(z.start, z.end())
		}
		if uint64(z.nulls) != nulls.CardinalityInRange(z.start, z.end()) || uint64(z.nulls)+uint64(z.nans) > z.length {
			return fmt.Errorf("the null rows of the zone at row %d are unknown, or not as many as it counts", z.start)
		}
		if err := z.checkBounds(order, deleted.CardinalityInRange(z.start, z.end())); err != nil {
			return fmt.Errorf("the zone at row %d %w", z.start, err)
		}
		end, counted = z.end(), counted+uint64(z.nulls)
	}
	if counted != nulls.GetCardinality() {
		return errors.New("a null row lies in no zone")
	}
	if !roaring.AndNot(s.outside(rows), deleted).IsEmpty() {
		return errors.New("a live row lies in no zone")
	}
	s.nulls = nulls
	return nil
}

func (z zone) checkBounds(order *ordering, deleted uint64) error {
	switch {
	case z.nans > 0 && (order == nil || order.isNaN == nil):
		return errors.New("counts NaNs in a type that has none")
	case z.negativeNaNs > z.nans:
		return errors.New("counts more negative NaNs than NaNs")
	case order != nil && (order.holdsNaN(z.min) || order.holdsNaN(z.max) && !z.lacksSigns):
		return errors.New("has a NaN for a bound")
	case order == nil || !z.hasOrderedValues() || order.optional && z.min == nil && z.max == nil:
		return nil
	case z.min == nil && z.length == uint64(z.nulls)+uint64(z.nans)+deleted:
		return nil
	case z.min == nil || z.max == nil:
		return errors.New("has values but no bounds")
	case order.compare(z.min, z.max) > 0:
		return errors.New("has its bounds the wrong way round")
	}
	return nil
}

// outside returns the rows of a fragment that lie in no zone.
func (s Summary) outside(rows uint64) *roaring.Bitmap {
	outside := roaring.New()
	outside.AddRange(0, rows)
	for _, z := range s.zones {
		outside.RemoveRange(z.start, z.end())
	}
	return outside
}
