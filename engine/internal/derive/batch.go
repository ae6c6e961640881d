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
	old       []arrow.Array
	oldRowsOf [][]int32 // by item

	// build sets these. An item whose call was deferred has no outcome.
	outcomes []outcome
	own      []arrow.Array
	others   []arrow.Array
}

// outcome is an item that is done, with its rows in the batch.
type outcome struct {
	item
	index      int // among the items
	start, end int
	failure    error
}

func (b *batch) rows() int { return b.own[0].Len() }

func (b *batch) build(others []other) error {
	const fromOld, fromCall = 0, 1
	var content arrays.Selection
	var itemOf []int32
	var positions []int32
	answers, failures := b.called.Positions, b.called.Errors
	for i, it := range b.items {
		o := outcome{item: it, index: i, start: len(itemOf)}
		count := 1
		switch {
		case !b.hasFunction():
		case it.kind == toCopy:
			stored := b.old[len(b.layout.own)-2].(*array.Int32)
			slices.SortFunc(b.oldRowsOf[i], func(x, y int32) int { return cmp.Compare(stored.Value(int(x)), stored.Value(int(y))) })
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
			itemOf, positions = append(itemOf, int32(i)), append(positions, position)
		}
		o.end = len(itemOf)
		b.outcomes = append(b.outcomes, o)
	}
	for _, column := range b.copied {
		b.own = append(b.own, arrays.Take(column, itemOf))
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
	for i, field := range b.layout.own[first : len(b.layout.own)-2] {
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
		b.own = append(b.own, member)
	}
	numbers := array.NewInt32Builder(memory.DefaultAllocator)
	numbers.AppendValues(positions, nil)
	b.own = append(b.own, numbers.NewArray())

	hashes, fingerprints := hashRows(b.own[first:], len(positions)), array.NewInt64Builder(memory.DefaultAllocator)
	for _, o := range b.outcomes {
		if o.end > o.start {
			fingerprints.Append(int64((o.input + sumOf(hashes[o.start:o.end])) & fingerprintMask))
			fingerprints.AppendNulls(o.end - o.start - 1)
		}
	}
	b.own = append(b.own, fingerprints.NewArray())
	return nil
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
		old, fresh = append(old, b.old[i]), append(fresh, b.own[i])
	}
	oldHashes, hashes := hashRows(old, b.old[0].Len()), hashRows(fresh, b.rows())
	matches := make([]int32, 0, b.rows())
	for _, o := range b.outcomes {
		// These are the same rows with other carried values. As after any update, a fill brings their columns up to date.
		if o.kind == toCopy {
			matches = append(matches, b.oldRowsOf[o.index]...)
			continue
		}
		byHash := map[hash]int32{}
		for _, row := range b.oldRowsOf[o.index] {
			byHash[oldHashes[row]] = row + 1
		}
		for _, h := range hashes[o.start:o.end] {
			matches = append(matches, byHash[h]-1)
		}
	}
	return matches
}
