package fill

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/expr"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
)

// evaluator computes a column's values for a batch, by SQL or in a function's workers.
type evaluator interface {
	evaluate(ctx context.Context, in question) (answers, error)
}

// question is a batch of inputs, of which some rows are wanted.
type question struct {
	inputs arrow.RecordBatch
	wanted rows.Set
	keys   func() []computed.RowKey // of all the rows; only for a function
}

// answers are the results for those wanted rows that were not deferred.
type answers struct {
	positions rows.Set        // in the question's inputs
	values    arrow.Array     // of the positions; null where a row failed
	errors    []expr.RowError // by ascending position

	computed, reused int64
}

// sqlEvaluator computes every row of its inputs, and defers none.
type sqlEvaluator struct {
	expression computed.Function
	result     arrow.DataType
}

func (r *Run) sqlEvaluator(f computed.Function, result arrow.DataType) sqlEvaluator {
	if e, ok := f.(*expr.Expr); ok {
		f = e.Within(2 * r.batchBytes)
	}
	return sqlEvaluator{f, result}
}

// resultSize is what the scans of a run have seen of a SQL column's results.
type resultSize struct{ rows, rowBytes atomic.Int64 }

func (r *Run) sizeOf(field int32) *resultSize {
	size, ok := r.resultSizes.Load(field)
	if !ok {
		size, _ = r.resultSizes.LoadOrStore(field, &resultSize{})
	}
	return size.(*resultSize)
}

func (s *resultSize) note(rows, rowBytes int64) {
	s.rows.Add(rows)
	s.rowBytes.Store(rowBytes)
}

// sqlRows is the most rows in a batch near the start of a fragment, where the scan has
// yet to learn how large the results are. Only the run's first scans must start small.
func (s *fragmentScan) sqlRows(start int64) int64 {
	const firstRows, growth = 8, 8
	most := int64(rows.MostInBatch)
	for _, f := range s.columns {
		if start >= rows.InFirstBatch || f.column.Function == nil || f.nulls != file.AllNull {
			continue
		}
		seen := s.run.sizeOf(f.Field)
		most = min(most, rows.InFirstBatch-start, max(s.run.batchBytes/max(seen.rowBytes.Load(), 1), 1))
		if _, isSmall := f.column.Type.(arrow.FixedWidthDataType); !isSmall {
			most = min(most, max(firstRows, growth*max(seen.rows.Load(), start)))
		}
	}
	return most
}

func (e sqlEvaluator) evaluate(_ context.Context, in question) (answers, error) {
	values, rowErrors, err := e.expression.Eval(in.inputs)
	if err != nil {
		return answers{}, fault.Unsupportedf("%w", err)
	}
	if values.Len() != len(in.wanted) || !arrays.SameType(values.DataType(), e.result) {
		return answers{}, fault.Unsupportedf("the expression gave %d rows of %s for %d rows of %s", values.Len(), values.DataType(), len(in.wanted), e.result)
	}
	return answers{positions: in.wanted, values: values, errors: rowErrors, computed: int64(len(in.wanted))}, nil
}

// checkpointCounter stands in for a function that must not be called. It defers
// every row, and counts those that a checkpoint has.
type checkpointCounter struct{ function *FunctionRun }

func (c checkpointCounter) evaluate(_ context.Context, in question) (answers, error) {
	got := answers{values: arrays.Nulls(c.function.column.Type, 0)}
	for _, position := range in.wanted {
		if _, ok := c.function.Earlier().Find(in.keys()[position]); ok {
			got.reused++
		}
	}
	return got, nil
}
