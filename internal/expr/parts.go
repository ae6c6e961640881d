package expr

import (
	"errors"
	"fmt"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/expr/kernel"
)

// A batch whose values outgrow their memory is computed in halves, down to
// single rows, so that a row does not fail for the size of its neighbours.
const (
	// partBytes bounds what is known to grow with the number of rows: see node.rowBytes.
	partBytes = 64 << 20
	// The values that are alive at once may take spareBytes, and inputCopies times the input.
	spareBytes, inputCopies = 128 << 20, 16
	// resultBytes bounds the parts that one batch collects.
	resultBytes = 512 << 20
)

var errResultsFull = fmt.Errorf("%w: more than %d bytes of results in one batch", ErrUnsupported, resultBytes)

// budget is the bytes left for the values of a part, and the spare bytes that it began with.
type budget struct{ left, spare int }

// budgeted counts the result of eval against the budget, and gives back what its arguments took.
func budgeted(eval func(*frame) arrow.Array) func(*frame) arrow.Array {
	return func(f *frame) arrow.Array {
		if f.budget == nil {
			return eval(f)
		}
		before := f.budget.left
		values := eval(f)
		if f.budget.left = before - sizeOf(values); f.budget.left < 0 {
			f.fail(0, kernel.ErrFull)
		}
		return values
	}
}

// evaluation collects the results of one batch, in the order of its rows.
type evaluation struct {
	root    *node
	columns map[string]arrow.Array
	rows    int
	parts   []arrow.Array
	bytes   int
	failed  map[int]error
	// spare is for parts of several rows. A single row has spareBytes, so that no setting decides whether it fails.
	spare int
	// mostRows saves the attempts that would fail like the last one. It grows back slowly.
	mostRows int
}

// add computes the rows from start up to end.
func (e *evaluation) add(start, end int) {
	rows := end - start
	if e.bytes >= resultBytes {
		e.addFailed(start, end, errResultsFull)
		return
	}
	if rows == 1 || rows <= e.mostRows && e.root.rowBytes <= min(partBytes, e.spare)/rows {
		if values, failed := e.attempt(start, end); values != nil {
			e.parts, e.bytes = append(e.parts, values), e.bytes+sizeOf(values)
			maps.Copy(e.failed, failed)
			e.mostRows += e.mostRows/8 + 1
			return
		}
		e.mostRows = rows / 2
	}
	if rows == 1 {
		e.addFailed(start, end, kernel.ErrFull)
		return
	}
	e.add(start, start+rows/2)
	e.add(start+rows/2, end)
}

func (e *evaluation) addFailed(start, end int, err error) {
	e.parts = append(e.parts, arrays.Nulls(stored(e.root.typ), end-start))
	for row := start; row < end; row++ {
		e.failed[row] = err
	}
}

// outOfMemory unwinds an attempt.
type outOfMemory struct{}

// attempt returns nil as soon as the rows turn out not to fit.
func (e *evaluation) attempt(start, end int) (values arrow.Array, failed map[int]error) {
	defer func() {
		if r := recover(); r != nil && r != (outOfMemory{}) {
			panic(r)
		}
	}()
	failed = map[int]error{}
	spare := e.spare
	if end-start == 1 {
		spare = spareBytes
	}
	f := &frame{rows: end - start, columns: e.columns, budget: &budget{spare, spare}, fail: func(row int, err error) {
		if errors.Is(err, kernel.ErrFull) {
			panic(outOfMemory{})
		}
		if failed[start+row] == nil {
			failed[start+row] = err
		}
	}}
	if f.rows < e.rows {
		f.columns = make(map[string]arrow.Array, len(e.columns))
		rows := f.allRows()
		for i := range rows {
			rows[i] += int32(start)
		}
		for name, column := range e.columns {
			f.columns[name] = arrays.Take(column, rows) // a slice would weigh as much as the whole
		}
	}
	for _, column := range f.columns {
		f.budget.left += inputCopies * sizeOf(column)
	}
	return kernel.Spread(e.root.eval(f), f.rows), failed
}

// result joins the parts, with nulls for the failed rows. Gathering also gives
// nested values the declared names and nullability.
func (e *evaluation) result() (arrow.Array, []RowError, error) {
	t := stored(e.root.typ)
	if len(e.parts) == 1 && len(e.failed) == 0 && !isNested(t) {
		return e.parts[0], nil, nil
	}
	var (
		selection arrays.Selection
		failures  []RowError
		row       int
	)
	for source, part := range e.parts {
		for i := range part.Len() {
			if err := e.failed[row]; err != nil {
				failures = append(failures, RowError{row, err})
				selection.Add(-1, 0, 1)
			} else {
				selection.Add(source, i, 1)
			}
			row++
		}
	}
	values, err := selection.Gather(t, e.parts...)
	return values, failures, err
}
