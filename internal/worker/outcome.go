package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
)

// outcome is what came of one call.
type outcome struct {
	values    arrow.Array   // null where a row has an error
	rowErrors map[int]error // by row of the call

	// failure is an exception, a crash or a time-out. Together with values, it
	// means that no result fits the column, which may be the whole function's fault.
	failure   error
	passing   bool          // the failure is of a kind that is likely to pass
	throttled bool          // and that is never the fault of a row
	after     time.Duration // how long the service has asked us to wait

	began time.Time
	took  time.Duration
}

// readOutcome reads the reply to a call. An error is a fault of the worker.
func readOutcome(reply message, inputs arrow.RecordBatch, result arrow.DataType) (outcome, error) {
	switch reply.kind {
	case kindResult:
		values, err := readValues(reply.body, inputs, result)
		return outcome{values: values}, err
	case kindPartial:
		return readPartial(reply.body, inputs, result)
	case kindRetry:
		return readRetry(reply.body)
	case kindError:
		return outcome{failure: errors.New(asText(reply.body))}, nil
	case kindFatal:
		return outcome{}, errors.New(asText(reply.body))
	}
	return outcome{}, fmt.Errorf("%w: it answered a call with %q", errProtocol, reply.kind)
}

func readValues(stream []byte, inputs arrow.RecordBatch, result arrow.DataType) (arrow.Array, error) {
	values, err := arrays.ColumnFromStream(stream, result)
	if err != nil {
		return nil, fmt.Errorf("it returned %w", err)
	}
	if int64(values.Len()) != inputs.NumRows() {
		return nil, fmt.Errorf("it returned %d values for %d rows", values.Len(), inputs.NumRows())
	}
	return values, nil
}

func readPartial(body []byte, inputs arrow.RecordBatch, result arrow.DataType) (got outcome, err error) {
	line, stream, _ := bytes.Cut(body, []byte("\n"))
	var failed []struct {
		Row    *int   `json:"row"`
		Error  string `json:"error"`
		Misfit bool   `json:"misfit"`
	}
	if err := json.Unmarshal(line, &failed); err != nil {
		return got, fmt.Errorf("%w: its list of failed rows: %w", errProtocol, err)
	}
	if got.values, err = readValues(stream, inputs, result); err != nil {
		return got, err
	}
	got.rowErrors = map[int]error{}
	var misfit error
	for _, f := range failed {
		if f.Row == nil || *f.Row < 0 || *f.Row >= got.values.Len() || got.values.IsValid(*f.Row) {
			return got, fmt.Errorf("%w: a failed row must be a null row of the result", errProtocol)
		}
		if got.rowErrors[*f.Row] = errors.New(asText([]byte(f.Error))); f.Misfit && misfit == nil {
			misfit = got.rowErrors[*f.Row]
		}
	}
	if provingRow(inputs, got.values) < 0 {
		got.failure = misfit
	}
	return got, nil
}

func readRetry(body []byte) (outcome, error) {
	var retry struct {
		Error     string  `json:"error"`
		After     float64 `json:"after"`
		Throttled bool    `json:"throttled"`
	}
	if err := json.Unmarshal(body, &retry); err != nil {
		return outcome{}, fmt.Errorf("%w: its retry: %w", errProtocol, err)
	}
	const mostSeconds = 24 * 60 * 60
	return outcome{
		failure: errors.New(asText([]byte(retry.Error))), passing: true, throttled: retry.Throttled,
		after: time.Duration(min(max(retry.After, 0), mostSeconds) * float64(time.Second)),
	}, nil
}
