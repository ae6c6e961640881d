package fill

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
)

// collector gathers the results for one question, which come from checkpoints and
// calls in any order.
type collector struct {
	question
	function *functionScan
	parts    []arrow.Array
	origin   []origin         // by position
	failures map[int32]string // by position
	got      answers
}

// origin is a row of a part. The zero value is no answer.
type origin struct{ part, row int32 }

const failedPart = -1 // other parts count from 1

// evaluate takes results from checkpoints, or else from the function's workers.
func (s *functionScan) evaluate(ctx context.Context, in question) (answers, error) {
	c := &collector{question: in, function: s, origin: make([]origin, in.inputs.NumRows()), failures: map[int32]string{}}
	missing, err := c.recall(ctx)
	if err == nil && s.use != countCheckpoints {
		err = c.call(ctx, missing)
	}
	if err != nil {
		return answers{}, err
	}
	return c.gather()
}

func (c *collector) fail(position int32, message string) {
	c.origin[position].part, c.failures[position] = failedPart, message
}

// recall returns the wanted rows that no checkpoint has.
func (c *collector) recall(ctx context.Context) (missing rows.Set, _ error) {
	earlier := c.function.Earlier()
	if earlier.IsEmpty() {
		return c.wanted, nil
	}
	byBlock := map[int32][]int32{}
	for _, position := range c.wanted {
		if at, ok := earlier.Find(c.keys()[position]); ok {
			byBlock[at.Block], c.origin[position].row = append(byBlock[at.Block], position), at.Row
		}
	}
	for id, positions := range byBlock {
		switch block, ok, err := earlier.Read(ctx, id); {
		case err != nil:
			return nil, err
		case !ok, block.Failed && c.function.retries:
		case block.Failed:
			for _, position := range positions {
				c.fail(position, string(block.Body))
			}
		default:
			c.reuse(block, positions)
		}
	}
	for _, position := range c.wanted {
		if c.origin[position].part == 0 {
			missing = append(missing, position)
		}
	}
	if len(missing) < len(c.wanted) {
		c.function.reused.Store(true)
	}
	c.got.reused += int64(len(c.wanted) - len(missing))
	c.function.count(0, len(c.wanted)-len(missing))
	return missing, nil
}

// reuse copies rows out of a block, which may hold many more.
func (c *collector) reuse(block state.Block, positions []int32) {
	values, err := arrays.ColumnFromStream(block.Body, c.function.column.Type)
	inBlock := make([]int32, len(positions))
	for i, position := range positions {
		inBlock[i] = c.origin[position].row
	}
	if err != nil || int(slices.Max(inBlock)) >= values.Len() {
		return
	}
	c.parts = append(c.parts, arrays.Take(values, inBlock))
	for i, position := range positions {
		c.origin[position] = origin{int32(len(c.parts)), int32(i)}
	}
}

func (c *collector) call(ctx context.Context, positions rows.Set) error {
	s := c.function
	if len(positions) == 0 {
		return nil
	}
	arguments := slices.Clone(c.inputs.Columns())
	if len(positions) < len(c.origin) {
		for i := range arguments {
			arguments[i] = arrays.Take(arguments[i], positions)
		}
	}
	answered := func(n int) {
		s.began.start()
		s.working.start()
		s.count(0, n)
		c.got.computed += int64(n)
	}
	job := worker.Job{
		Inputs:    s.inputsOf(arguments),
		ProbeRows: s.probeRows(ctx),
		Proceed:   func() bool { return !s.losesResults() && s.proceed(ctx) },
		Done: func(some []int32, values arrow.Array, took time.Duration) {
			done := positions.At(some)
			c.parts = append(c.parts, values)
			for i, position := range done {
				c.origin[position] = origin{int32(len(c.parts)), int32(i)}
			}
			answered(len(done))
			c.saveValues(done, values, took)
			s.meter.add(len(done), took)
		},
		Failed: func(row int, cause error) {
			c.fail(positions[row], cause.Error())
			answered(1)
			c.save(positions[row:row+1], state.Block{Failed: true, Body: []byte(cause.Error())})
		},
	}
	err := s.run.Pool.OffCore(func() error { return s.workers().Run(ctx, job) })
	switch {
	case errors.Is(err, worker.ErrUnusable):
		return &ColumnError{Fields: []int32{s.column.Field.ID}, Cause: err}
	case err == nil && s.losesResults():
		return &ColumnError{Fields: []int32{s.column.Field.ID}, Cause: errNoCheckpoints}
	case err == nil && s.isYielding():
		return errYielded
	}
	return err
}

// inputsOf names the arguments as the config does.
func (r *FunctionRun) inputsOf(arguments []arrow.Array) arrow.RecordBatch {
	fields := make([]arrow.Field, len(arguments))
	for i, values := range arguments {
		fields[i] = arrow.Field{Name: r.column.Declaration.Inputs[i].Name, Type: values.DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arguments, int64(arguments[0].Len()))
}

// saveValues passes over what is cheaper to compute again than to keep.
func (c *collector) saveValues(positions rows.Set, values arrow.Array, took time.Duration) {
	const manyRows, cheapRow = 1024, time.Microsecond
	if c.function.Workspace == "" || !c.function.buildsAside && len(positions) >= manyRows && took < cheapRow*time.Duration(len(positions)) {
		c.function.volatile.Store(true)
		return
	}
	schema := arrow.NewSchema([]arrow.Field{{Type: values.DataType(), Nullable: true}}, nil)
	if body, err := arrays.ToStream(schema, array.NewRecordBatch(schema, []arrow.Array{values}, int64(values.Len()))); err == nil {
		c.save(positions, state.Block{Body: body})
	}
}

func (c *collector) save(positions rows.Set, block state.Block) {
	s := c.function
	if s.Workspace == "" {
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
			s.run.Log.Warn("cannot checkpoint, so an interruption would lose work; see --state-dir", "column", s.column.Name(), "error", err)
		})
	}
}

func (c *collector) gather() (got answers, err error) {
	got = c.got
	var selection arrays.Selection
	var deferred rows.Set
	for rest := c.wanted; len(rest) > 0; {
		from, n := c.origin[rest[0]], 1
		switch from.part {
		case 0:
			deferred = append(deferred, rest[0])
		case failedPart:
			got.errors = append(got.errors, expr.RowError{Row: int(rest[0]), Err: errors.New(c.failures[rest[0]])})
			selection.Add(-1, 0, 1)
		default:
			for n < len(rest) && c.origin[rest[n]] == (origin{from.part, from.row + int32(n)}) {
				n++
			}
			selection.Add(int(from.part-1), int(from.row), n)
		}
		rest = rest[n:]
	}
	got.positions = c.wanted.Minus(deferred)
	if got.values, err = selection.Gather(c.function.column.Type, c.parts...); err != nil {
		return got, fault.Unsupportedf("the function's results: %w; use a large_ type", err)
	}
	return got, nil
}
