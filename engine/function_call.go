package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
)

// answers are the results for those stale rows that were not put off.
type answers struct {
	positions rowSet      // in the batch's rows
	values    arrow.Array // of the positions; null where the function failed
	failed    rowSet      // among the positions
}

// collector gathers results that come from checkpoints and calls in any order.
type collector struct {
	*functionBatch
	parts  []arrow.Array
	origin []origin // by position in rows
}

// origin is a row of a part. The zero value is no answer.
type origin struct{ part, row int32 }

const failedPart = -1 // other parts count from 1

// answer takes the stale rows' results from checkpoints, or else from the function.
func (fb *functionBatch) answer(ctx context.Context) (answers, error) {
	p := fb.scan.pass
	none := answers{values: arrays.Nulls(fb.column.Type, 0)}
	switch {
	case len(fb.stale) == 0, p.verifies && !p.CallFunctions:
		return none, nil
	case p.readOnly && !p.verifies:
		for _, position := range fb.stale {
			if _, ok := fb.function.earlier().Find(fb.keys()[position]); ok {
				fb.tally.reused++
			}
		}
		return none, nil
	}
	c := &collector{functionBatch: fb, origin: make([]origin, len(fb.rows))}
	if err := c.call(ctx, c.recall()); err != nil {
		return none, err
	}
	return c.gather()
}

func (c *collector) fail(position int32, message string) {
	c.origin[position].part = failedPart
	c.failures = append(c.failures, rowFailure{c.rows[position], message, c.keys()[position].Fingerprint(computed.Failed)})
}

// recall returns the stale rows that no checkpoint has.
func (c *collector) recall() (missing rowSet) {
	earlier := c.function.earlier()
	if earlier.IsEmpty() {
		return c.stale
	}
	byBlock := map[int32][]int32{}
	for _, position := range c.stale {
		if place, ok := earlier.Find(c.keys()[position]); ok {
			byBlock[place.Block], c.origin[position].row = append(byBlock[place.Block], position), place.Row
		}
	}
	for id, positions := range byBlock {
		switch block, ok := earlier.Read(id); {
		case !ok, block.Failed && c.Retries:
		case block.Failed:
			for _, position := range positions {
				c.fail(position, string(block.Body))
			}
		default:
			c.reuse(block, positions)
		}
	}
	for _, position := range c.stale {
		if c.origin[position].part == 0 {
			missing = append(missing, position)
		}
	}
	if len(missing) < len(c.stale) {
		c.function.reused.Store(true)
	}
	c.tally.reused += int64(len(c.stale) - len(missing))
	c.function.count(0, len(c.stale)-len(missing))
	return missing
}

// reuse copies rows out of a block, which may hold many more.
func (c *collector) reuse(block state.Block, positions []int32) {
	values, err := arrays.ColumnFromStream(block.Body, c.column.Type)
	rows := make([]int32, len(positions))
	for i, position := range positions {
		rows[i] = c.origin[position].row
	}
	if err != nil || int(slices.Max(rows)) >= values.Len() {
		return
	}
	c.parts = append(c.parts, arrays.Take(values, rows))
	for i, position := range positions {
		c.origin[position] = origin{int32(len(c.parts)), int32(i)}
	}
}

func (c *collector) call(ctx context.Context, positions rowSet) error {
	s, p := c.function, c.scan.pass
	if len(positions) == 0 {
		return nil
	}
	arguments := slices.Clone(c.arguments)
	if len(positions) < len(c.rows) {
		for i := range arguments {
			arguments[i] = arrays.Take(arguments[i], positions)
		}
	}
	answered := func(rows int) {
		s.began.start()
		s.working.start()
		s.count(0, rows)
		c.tally.computed += int64(rows)
	}
	job := worker.Job{
		Inputs:    s.inputsOf(arguments),
		ProbeRows: s.witnesses(ctx),
		Proceed:   func() bool { return s.proceed(ctx) },
		Done: func(start int, values arrow.Array, took time.Duration) {
			done := positions[start : start+values.Len()]
			c.parts = append(c.parts, values)
			for i, position := range done {
				c.origin[position] = origin{int32(len(c.parts)), int32(i)}
			}
			if answered(len(done)); !p.readOnly {
				c.saveValues(done, values, took)
				s.meter.add(len(done), took, s.workspace)
			}
		},
		Failed: func(row int, cause error) {
			c.fail(positions[row], cause.Error())
			if answered(1); !p.readOnly {
				c.save(positions[row:row+1], state.Block{Failed: true, Body: []byte(cause.Error())})
			}
		},
	}
	err := p.offCore(func() error { return s.pool.Run(ctx, job) })
	switch {
	case errors.Is(err, worker.ErrUnusable):
		return &columnError{fields: []int32{c.Field}, cause: err}
	case err == nil && s.stepsAside():
		return errSteppedAside
	}
	return err
}

// inputsOf names the arguments as the config does.
func (r *functionRun) inputsOf(arguments []arrow.Array) arrow.RecordBatch {
	fields := make([]arrow.Field, len(arguments))
	for i, values := range arguments {
		fields[i] = arrow.Field{Name: r.column.Declaration.Inputs[i].Name, Type: values.DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arguments, int64(arguments[0].Len()))
}

// saveValues passes over what is cheaper to compute again than to keep.
func (c *collector) saveValues(positions rowSet, values arrow.Array, took time.Duration) {
	const manyRows, cheapRow = 1024, time.Microsecond
	if len(positions) >= manyRows && took < cheapRow*time.Duration(len(positions)) {
		c.function.volatile.Store(true)
		return
	}
	schema := arrow.NewSchema([]arrow.Field{{Type: values.DataType(), Nullable: true}}, nil)
	if body, err := arrays.ToStream(schema, array.NewRecordBatch(schema, []arrow.Array{values}, int64(values.Len()))); err == nil {
		c.save(positions, state.Block{Body: body})
	}
}

func (c *collector) save(positions rowSet, block state.Block) {
	s := c.function
	if s.workspace == "" {
		s.volatile.Store(true)
		return
	}
	keys := make([]computed.RowKey, len(positions))
	for i, position := range positions {
		keys[i] = c.keys()[position]
	}
	if err := s.checkpoint.Append(keys, block); err != nil {
		s.volatile.Store(true)
		s.unsaved.Do(func() {
			s.pass.log.Warn("cannot checkpoint, so an interruption would lose work; see --state-dir", "column", s.column.Name(), "error", err)
		})
	}
}

func (c *collector) gather() (got answers, err error) {
	var selection arrays.Selection
	var putOff rowSet
	for rest := c.stale; len(rest) > 0; {
		from, n := c.origin[rest[0]], 1
		switch from.part {
		case 0:
			putOff = append(putOff, rest[0])
		case failedPart:
			got.failed = append(got.failed, rest[0])
			selection.Add(-1, 0, 1)
		default:
			for n < len(rest) && c.origin[rest[n]] == (origin{from.part, from.row + int32(n)}) {
				n++
			}
			selection.Add(int(from.part-1), int(from.row), n)
		}
		rest = rest[n:]
	}
	got.positions = c.stale.minus(putOff)
	if got.values, err = selection.Gather(c.column.Type, c.parts...); err != nil {
		return got, fault.Unsupportedf("the function's results: %w; use a large_ type", err)
	}
	return got, nil
}
