package worker

import (
	"context"
	"errors"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
)

// probe reports whether the function gives a value for some other row just now.
// Unless it is thorough it tries only a few, to spare a service that is struggling.
func (n *search) probe(ctx context.Context, thorough bool) (works bool, err error) {
	const few, most = 3, 24
	n.mu.Lock()
	known := n.probeRow
	n.mu.Unlock()
	probes := few
	if thorough || known == nil && !n.probed {
		probes = most
	}
	n.probed = true
	for probeRow := range n.probeRows(known) {
		if isBlank(probeRow, 0) {
			continue
		}
		// After a wait, the probe could pass for the very reason that the suspects would.
		got, err := n.call(ctx, probeRow, atOnce)
		switch {
		case err != nil:
			return false, err
		case got.failure == nil && provingRow(probeRow, got.values) >= 0:
			return true, nil
		case got.failure == nil:
			n.gaveNull = true
		case probeRow == known:
			n.noteFlake(got)
			n.slowDown(got)
		}
		if probes--; errors.Is(got.failure, errTimeout) {
			probes -= most / 3
		}
		if probes <= 0 {
			break
		}
	}
	return false, nil
}

// probeRows starts with the row that has lately given a value, if there is one.
func (r *run) probeRows(known arrow.RecordBatch) iter.Seq[arrow.RecordBatch] {
	return func(yield func(arrow.RecordBatch) bool) {
		if known != nil && !yield(known) {
			return
		}
		for probeRow := range r.ProbeRows {
			if !yield(probeRow) {
				return
			}
		}
		var rows []int64
		for row := range r.Inputs.NumRows() {
			if !isBlank(r.Inputs, int(row)) {
				rows = append(rows, row)
			}
		}
		// Bad rows tend to be adjacent, so the probes are spread out, starting with the last row.
		const own = 8
		for at := len(rows) - 1; at >= 0; at -= (len(rows) + own - 1) / own {
			if !yield(r.Inputs.NewSlice(rows[at], rows[at]+1)) {
				return
			}
		}
	}
}

// provingRow returns a row whose result shows that the function works, or -1.
// A function may return null, or answer for blank inputs, without asking the
// service that it depends on.
func provingRow(inputs arrow.RecordBatch, values arrow.Array) int {
	for row := range values.Len() {
		if values.IsValid(row) && !isBlank(inputs, row) {
			return row
		}
	}
	return -1
}

// isBlank reports whether each input of a row is null or empty.
func isBlank(inputs arrow.RecordBatch, row int) bool {
	for _, column := range inputs.Columns() {
		if column.IsNull(row) {
			continue
		}
		if sized, ok := column.(interface{ ValueLen(int) int }); !ok || sized.ValueLen(row) > 0 {
			return false
		}
	}
	return true
}
