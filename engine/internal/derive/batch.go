package derive

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// other is a column of the derived table that derive does not make, such as a vector.
// A new row takes its value from an old row of the same key that has the same inputs.
type other struct {
	field *schema.Field
	// inputs are positions among the own columns.
	inputs []int
}

func othersOf(l layout) (others []other, _ error) {
	format, err := l.version.FileVersion()
	if err != nil {
		return nil, err
	}
	// What someone else has stored for a row is taken to depend on the function's struct.
	var members []int
	for i := len(l.Key) + len(l.Carry); i < len(l.own)-2; i++ {
		members = append(members, i)
	}
	columns := computed.Bind(l.version)
	for _, field := range l.version.Fields() {
		if slices.Contains(l.own, field) {
			continue
		}
		if !field.Nullable {
			return nil, fault.Refusedf("its column %q may not be null, and new rows have no value for it; make it nullable", field.Name)
		}
		if err := cmp.Or(file.CanRead(field), file.CanWrite(field, format)); err != nil {
			return nil, fmt.Errorf("its column %q: %w", field.Name, err)
		}
		o := other{field, members}
		if at := slices.IndexFunc(columns, func(c *computed.Column) bool { return slices.Contains(c.Outputs(), field) }); at >= 0 && columns[at].Blocked == nil {
			o.inputs = nil
			for _, id := range columns[at].PlainInputs() {
				if own := slices.IndexFunc(l.own, func(f *schema.Field) bool { return f.ID == id }); own >= 0 {
					o.inputs = append(o.inputs, own)
				} else {
					o.inputs = append(o.inputs, members...)
				}
			}
		}
		others = append(others, o)
	}
	return others, nil
}

// batch turns some source rows into derived ones.
type batch struct {
	layout
	items  []item
	copied []arrow.Array // the items' keys and carried values
	called fill.Called
	// old has the own columns and then the others, or is nil without any old rows.
	// It has only hashes of the copied columns, as each row repeats their values.
	old       []arrow.Array
	oldRowsOf [][]int32 // by item

	// build sets these. An item whose call was deferred has no outcome.
	outcomes []outcome
	itemOf   []int32       // by new row
	made     []arrow.Array // the own columns after the copied ones
	others   []arrow.Array
}

// outcome is an item that is done, with its rows in the batch.
type outcome struct {
	item
	index      int // among the items
	start, end int
	failure    error
}

func (b *batch) rows() int { return len(b.itemOf) }

func (b *batch) build(others []other) error {
	const fromOld, fromCall = 0, 1
	var content arrays.Selection
	var positions []int32
	answers, failures := b.called.Positions, b.called.Errors
	for i, it := range b.items {
		o := outcome{item: it, index: i, start: b.rows()}
		if b.hasFunction() && b.old != nil {
			stored := b.old[len(b.own)-2].(*array.Int32)
			slices.SortFunc(b.oldRowsOf[i], func(x, y int32) int { return cmp.Compare(stored.Value(int(x)), stored.Value(int(y))) })
		}
		count := 1
		switch {
		case !b.hasFunction():
		case it.kind == toCopy:
			for _, row := range b.oldRowsOf[i] {
				content.Add(fromOld, int(row), 1)
			}
			count = len(b.oldRowsOf[i])
		case len(answers) == 0 || int(answers[0]) != i:
			continue
		default:
			lists, at := b.called.Values.(array.ListLike), len(b.called.Positions)-len(answers)
			if answers, count = answers[1:], 0; lists.IsValid(at) {
				start, end := lists.ValueOffsets(at)
				count = int(end - start)
				content.Add(fromCall, int(start), count)
			} else if len(failures) > 0 && failures[0].Row == i {
				o.failure, failures = failures[0].Err, failures[1:]
			}
		}
		for position := range int32(count) {
			b.itemOf, positions = append(b.itemOf, int32(i)), append(positions, position)
		}
		o.end = b.rows()
		b.outcomes = append(b.outcomes, o)
	}
	if b.hasFunction() {
		if err := b.addContent(content, positions); err != nil {
			return fault.Unsupportedf("the function's results: %w; use a large_ type", err)
		}
	}
	b.keepOthers(others)
	return nil
}

// addContent adds the members, the position and the fingerprint.
func (b *batch) addContent(content arrays.Selection, positions []int32) error {
	first := len(b.copied)
	for i, field := range b.own[first : len(b.own)-2] {
		t, err := field.ValueType()
		if err != nil {
			return err
		}
		old, fresh := arrays.Nulls(t, 0), arrays.Nulls(t, 0)
		if b.old != nil {
			old = b.old[first+i]
		}
		if b.called.Values != nil {
			structs := b.called.Values.(array.ListLike).ListValues().(*array.Struct)
			if fresh = structs.Field(i); structs.NullN() > 0 {
				fresh = arrays.Mask(fresh, structs.IsNull)
			}
		}
		member, err := content.Gather(t, old, fresh)
		if err != nil {
			return err
		}
		b.made = append(b.made, member)
	}
	numbers := array.NewInt32Builder(memory.DefaultAllocator)
	numbers.AppendValues(positions, nil)
	b.made = append(b.made, numbers.NewArray())

	hashes, fingerprints := hashRows(b.made, b.rows()), array.NewInt64Builder(memory.DefaultAllocator)
	for _, o := range b.outcomes {
		if o.end > o.start {
			fingerprints.Append(int64((o.input + sumOf(hashes[o.start:o.end])) & fingerprintMask))
			fingerprints.AppendNulls(o.end - o.start - 1)
		}
	}
	b.made = append(b.made, fingerprints.NewArray())
	return nil
}

// repeat visits a copied column for the new rows, in pieces of about budget bytes. A long
// value with many rows, such as a book's text beside each of its chunks, would not fit at once.
func (b *batch) repeat(column arrow.Array, budget int64, visit func(arrow.Array) error) error {
	mostRepeats := max(1, int(budget/(1+bytesOf(column))))
	start := 0
	for end := 1; end <= b.rows(); end++ {
		if end < b.rows() && (end-mostRepeats < start || b.itemOf[end-mostRepeats] != b.itemOf[end]) {
			continue
		}
		if err := visit(arrays.Take(column, b.itemOf[start:end])); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// hashesOf stands in for a column whose values are only compared.
func hashesOf(column arrow.Array) arrow.Array {
	hashes := array.NewUint64Builder(memory.DefaultAllocator)
	for _, h := range hashRows([]arrow.Array{column}, column.Len()) {
		hashes.Append(h.Lo)
	}
	return hashes.NewArray()
}

func sumOf(hashes []hash) (sum uint64) {
	for _, h := range hashes {
		sum += h.Lo
	}
	return sum
}

// keepOthers leaves b.others empty if there are no old rows to take values from.
func (b *batch) keepOthers(others []other) {
	if b.old == nil {
		return
	}
	matches := map[string][]int32{}
	for i, o := range others {
		inputs := fmt.Sprint(o.inputs)
		if matches[inputs] == nil {
			matches[inputs] = b.match(o.inputs)
		}
		b.others = append(b.others, arrays.Take(b.old[len(b.own)+i], matches[inputs]))
	}
}

// match returns, for each new row, an old one with the same values in some own columns, or -1.
func (b *batch) match(inputs []int) []int32 {
	var old, fresh []arrow.Array
	for _, i := range inputs {
		if old = append(old, b.old[i]); i < len(b.copied) {
			fresh = append(fresh, arrays.Take(hashesOf(b.copied[i]), b.itemOf))
		} else {
			fresh = append(fresh, b.made[i-len(b.copied)])
		}
	}
	oldHashes, hashes := hashRows(old, b.old[0].Len()), hashRows(fresh, b.rows())
	matches := make([]int32, 0, b.rows())
	for _, o := range b.outcomes {
		// These are the same rows with other carried values. As after any update, a fill brings their columns up to date.
		if o.kind == toCopy {
			matches = append(matches, b.oldRowsOf[o.index]...)
			continue
		}
		byHash := map[hash][]int32{}
		for _, row := range b.oldRowsOf[o.index] {
			byHash[oldHashes[row]] = append(byHash[oldHashes[row]], row)
		}
		for _, h := range hashes[o.start:o.end] {
			match, equal := int32(-1), byHash[h]
			if len(equal) > 0 {
				match = equal[0]
			}
			// Equal rows pair up in order, since what someone has stored for them may differ.
			if matches = append(matches, match); len(equal) > 1 {
				byHash[h] = equal[1:]
			}
		}
	}
	return matches
}
