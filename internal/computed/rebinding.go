package computed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/schema"
)

// An expression names its inputs, and pylance can rename or drop one and give
// the name to another column. So each fill records the fields that it has read.
const (
	keyInputFields    = "lancekeeper.inputs" // an inputRecord in JSON
	inputRecordFormat = 1
)

type inputRecord struct {
	Format int `json:"format"`
	// Column is the computed column itself. A copy of the table can have the
	// record, but other ids.
	Column fieldPlace            `json:"column"`
	Inputs map[string]fieldPlace `json:"inputs"` // by dotted path
	// Keeps tells a reader without the config that the last fill was under keep.
	Keeps bool `json:"keeps,omitempty"`
}

// fieldPlace is a field's id, and its position among the table's columns. That is
// -1 for a member of a struct.
type fieldPlace struct {
	Field    int32 `json:"field"`
	Position int   `json:"position"`
}

func placeOf(s *lance.Snapshot, id int32) fieldPlace {
	return fieldPlace{id, slices.IndexFunc(s.Fields(), func(f *schema.Field) bool { return f.ID == id })}
}

// recordIn returns what the column's expression would read in a version. It
// leaves out the inputs that are not there.
func (c *Column) recordIn(s *lance.Snapshot) inputRecord {
	record := inputRecord{inputRecordFormat, placeOf(s, c.Field.ID), map[string]fieldPlace{}, c.Keeps}
	for _, path := range c.inputPaths {
		if _, inputs, err := resolveInputs(s, []string{path}); err == nil {
			record.Inputs[path] = placeOf(s, inputs[0].id())
		}
	}
	return record
}

func (r inputRecord) String() string {
	text, _ := json.Marshal(r) // plain data
	return string(text)
}

func (c *Column) storedRecord() (record inputRecord, ok bool) {
	err := json.Unmarshal([]byte(c.Field.Metadata[keyInputFields]), &record)
	return record, err == nil && record.Format == inputRecordFormat && record.Column.Field == c.Field.ID
}

// RecordingInputs returns a change that also records the inputs of the SQL columns
// that hold any of these fields, where the table does not have that yet.
func (cs Columns) RecordingInputs(change lance.Change, fields []int32) lance.Change {
	metadata := lance.SetFieldMetadata{}
	for _, c := range cs {
		if c.Blocked != nil || len(c.inputPaths) == 0 || !slices.Contains(c.snapshot.WholeColumns(fields), c.Field.ID) {
			continue
		}
		if text := c.recordIn(c.snapshot).String(); text != c.Field.Metadata[keyInputFields] {
			metadata[c.Field.ID] = map[string]string{keyInputFields: text}
		}
	}
	if len(metadata) == 0 {
		return change
	}
	return lance.WithMetadata{Change: change, Metadata: metadata}
}

// WasFilledUnderKeep reports whether the last fill of a SQL column left its values alone.
func (c *Column) WasFilledUnderKeep() bool {
	record, ok := c.storedRecord()
	return ok && record.Keeps
}

// checkRecordedInputs refuses a SQL column if another column has taken an input's name.
func (c *Column) checkRecordedInputs() error {
	if record, ok := c.storedRecord(); ok {
		return c.compareInputs(record)
	}
	return nil
}

func (c *Column) compareInputs(then inputRecord) error {
	now := c.recordIn(c.snapshot)
	for _, path := range c.inputPaths {
		was, isRecorded := then.Inputs[path]
		is := now.Inputs[path]
		// A cast gives a column a new id. It is still the same column if none before
		// the computed one has been dropped, since new columns come at the end.
		isCast := was.Position == is.Position && then.Column == now.Column && is.Position >= 0 && is.Position < now.Column.Position
		if !isRecorded || was.Field == is.Field || isCast {
			continue
		}
		fate := "was dropped"
		if renamed := c.snapshot.FieldByID(was.Field); renamed != nil {
			fate = fmt.Sprintf("was renamed to %q", renamed.Name)
		}
		return fmt.Errorf("it seems that its input %q %s, and another column has taken the name; "+
			"to read the column that has the name now, declare it again with --replace", path, fate)
	}
	return nil
}

// UnrecordedInputs identifies what a SQL column reads, if no fill has recorded
// that. It is empty for any other column.
func (c *Column) UnrecordedInputs() string {
	if _, ok := c.storedRecord(); ok || len(c.inputPaths) == 0 {
		return ""
	}
	return c.recordIn(c.snapshot).String()
}

// CheckEarlierInputs stands in for the record of a column that has none. It goes
// back through the table's versions towards the declaration, as far as it can read them.
func (c *Column) CheckEarlierInputs(ctx context.Context, table *lance.Table) error {
	const mostVersions = 100
	head := c.snapshot.Version()
	for version := head - 1; version > 0 && head-version <= mostVersions; version-- {
		earlier, err := table.Earlier(ctx, c.snapshot, version)
		if errors.Is(err, fs.ErrNotExist) || fault.IsRefusal(err) {
			break
		} else if err != nil {
			return err
		}
		if field := earlier.FieldByID(c.Field.ID); field == nil || field.Metadata[keyExpression] != c.Expression {
			break
		}
		if err := c.compareInputs(c.recordIn(earlier)); err != nil {
			return fault.Unsupportedf("%w", err)
		}
	}
	return nil
}
