// Package source reads the outside data of a backfill: Parquet, Arrow IPC, CSV,
// JSON Lines or a Lance table. A value arrives unchanged in the type asked for,
// or an error says where it is and why not.
package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

// Source is a file, a folder of part files or a table. It is for one goroutine.
// Files are open only while they are read, so that a folder of many parts needs one descriptor.
type Source struct {
	location string
	format   format
	options  Options
	// These keep what took a pass over a column to find out.
	hasFarDates map[int]bool
	dateOrders  map[string]string
}

// Options are what a source cannot tell by itself.
type Options struct {
	// Key names the column that rows are matched by, which pandas may have kept as an
	// index. Such a column can only be read alone.
	Key string
	// Encoding is that of a text file, by its name on the web. The default is Unicode.
	Encoding string
	// DateOrder is DayFirst or MonthFirst. By default each column must fit only one of them.
	DateOrder string
}

// format decodes one kind of source. Columns are given by their index in names.
type format interface {
	names() []string
	// infer returns the columns' own types, or those that their values suggest.
	infer(ctx context.Context, columns []int) ([]arrow.Field, error)
	// scan visits all rows in order, in batches that should be near batchBytes.
	scan(ctx context.Context, columns []int, batchBytes int64, visit func([]rawColumn) error) error
	place(row int64) string
}

// rawColumn is a batch of one column as its format holds it.
type rawColumn struct {
	field  arrow.Field
	values arrow.Array
	// addText, if set, reads each of the values, which are strings.
	addText func(b *builder, text string) error
}

// Open tells the format of a source and reads its column names. A table is
// pinned at its newest version.
func Open(ctx context.Context, location string, o Options) (*Source, error) {
	s := &Source{location: location, options: o, hasFarDates: map[int]bool{}, dateOrders: map[string]string{}}
	if !slices.Contains([]string{"", DayFirst, MonthFirst}, o.DateOrder) {
		return nil, inputErrorf("--date-order is %s (day first) or %s (month first), not %q", DayFirst, MonthFirst, o.DateOrder)
	}
	if err := s.detect(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return s, nil
}

// Columns returns the names of the columns, in the source's order.
func (s *Source) Columns() []string { return slices.Clone(s.format.names()) }

// Find returns the source's spelling of a name, or "" if it has none. Without an exact
// match it ignores case and surrounding spaces, and treats a space as an underscore.
func (s *Source) Find(name string) (string, error) {
	for _, spelling := range []func(string) string{func(name string) string { return name }, looseName} {
		var found []string
		for _, column := range s.format.names() {
			if spelling(column) == spelling(name) {
				found = append(found, column)
			}
		}
		if len(found) > 1 {
			return "", inputErrorf("%s: the columns %q and %q could both be %q; rename one", s.location, found[0], found[1], name)
		} else if len(found) == 1 {
			return found[0], nil
		}
	}
	return "", nil
}

func looseName(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "_")) }

func (s *Source) indexes(columns []string) ([]int, error) {
	indexes := make([]int, len(columns))
	for i, name := range columns {
		found, err := s.Find(name)
		if err != nil {
			return nil, err
		}
		if found == "" {
			return nil, inputErrorf("%s has no column %q; it has %q", s.location, name, s.format.names())
		}
		indexes[i] = slices.Index(s.format.names(), found)
	}
	return indexes, nil
}

// Infer returns the fields that new columns should have, nullable and numbered
// depth first from *nextID. For text it reads the whole source, once.
func (s *Source) Infer(ctx context.Context, columns []string, nextID *int32) ([]*schema.Field, error) {
	indexes, err := s.indexes(columns)
	if err != nil {
		return nil, err
	}
	own, err := s.format.infer(ctx, indexes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.location, err)
	}
	fields := make([]*schema.Field, len(own))
	for i, f := range own {
		if f, err = storable(f); err == nil {
			fields[i], err = schema.FieldOf(f, nextID)
		}
		if err != nil {
			return nil, inputErrorf("%s: column %q: %w", s.location, columns[i], err)
		}
		if own[i].Metadata.FindKey(int96Key) < 0 {
			continue
		} else if err := s.fitInt96(ctx, indexes[i], fields[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", s.location, err)
		}
	}
	return fields, nil
}

// Place says how a user finds a row, counted from 0: "line 12" or "row 11". For
// text it reads the source up to there.
func (s *Source) Place(row int64) string { return s.format.place(row) }

func rowPlace(row int64) string { return fmt.Sprintf("row %d", row+1) }

// ErrInput marks every error that is the source's fault, unlike an I/O error.
var ErrInput = errors.New("bad input")

type inputError struct{ error }

func (inputError) Is(target error) bool { return target == ErrInput }
func (e inputError) Unwrap() error      { return e.error }

func inputErrorf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// quote shows a value in a message, cut short.
func quote(text string) string {
	const longest = 60
	if len(text) > longest {
		return fmt.Sprintf("%.*q…", longest, text)
	}
	return strconv.Quote(text)
}

// guard turns a panic into an error: arrow-go trusts a file's offsets and lengths.
func guard(decode func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = inputErrorf("the data is damaged: %w", arrays.DecodingPanic(p))
		}
	}()
	return decode()
}
