package computed

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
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
	// Field is the computed column's own id. A copy of the table can have the
	// record but other ids.
	Field  int32            `json:"field"`
	Inputs map[string]int32 `json:"inputs"` // by dotted path
}

// inputsNamed returns the fields that the expression names, by dotted path.
func (c *Column) inputsNamed() map[string]inputField {
	named := map[string]inputField{}
	for _, path := range c.inputPaths {
		names := splitPath(path)
		named[path] = c.inputs[slices.IndexFunc(c.inputs, func(in inputField) bool { return slices.Equal(in.path, names) })]
	}
	return named
}

func (in inputField) id() int32 { return in.lineage[len(in.lineage)-1] }

// RecordingInputs returns a fill of these fields that also records the inputs
// of their SQL columns, where the table does not have that yet.
func (cs Columns) RecordingInputs(fill lance.Change, fields []int32) lance.Change {
	metadata := lance.SetFieldMetadata{}
	for _, c := range cs {
		if c.Blocked != nil || c.inputPaths == nil || !slices.ContainsFunc(lance.FieldIDs(c.Field), func(id int32) bool { return slices.Contains(fields, id) }) {
			continue
		}
		record := inputRecord{inputRecordFormat, c.Field.ID, map[string]int32{}}
		for path, input := range c.inputsNamed() {
			record.Inputs[path] = input.id()
		}
		if text, _ := json.Marshal(record); string(text) != c.Field.Metadata[keyInputFields] {
			metadata[c.Field.ID] = map[string]string{keyInputFields: string(text)}
		}
	}
	if len(metadata) == 0 {
		return fill
	}
	return lance.WithMetadata{Change: fill, Metadata: metadata}
}

// checkSameInputs refuses a SQL column if another column has taken an input's name.
func (c *Column) checkSameInputs() error {
	const redeclare = "drop this column and declare it again"
	var record inputRecord
	if json.Unmarshal([]byte(c.Field.Metadata[keyInputFields]), &record) != nil || record.Format != inputRecordFormat || record.Field != c.Field.ID {
		record = inputRecord{}
	}
	named := c.inputsNamed()
	for _, path := range slices.Sorted(maps.Keys(named)) {
		input := named[path]
		was, isRecorded := record.Inputs[path]
		switch {
		case isRecorded && was == input.id(), !isRecorded && !c.wasDeclaredBefore(input):
		case isRecorded && c.snapshot.FieldByID(was) != nil:
			return fmt.Errorf("its input %q was renamed to %q, and another column has taken the name; rename them back, or %s",
				path, c.snapshot.FieldByID(was).Name, redeclare)
		case isRecorded && c.standsAfter(input) && max(was, input.id()) > c.Field.ID:
			// A cast gives a column a new id and leaves it in its place.
		default:
			return fmt.Errorf("its input %q was renamed or dropped, and another column has taken the name; give the name back, or %s", path, redeclare)
		}
	}
	return nil
}

// standsAfter reports whether the column comes after an input in the schema, as
// it does when it is declared.
func (c *Column) standsAfter(input inputField) bool {
	fields := c.snapshot.Fields()
	return slices.ContainsFunc(fields[:slices.Index(fields, c.Field)], func(f *schema.Field) bool { return f.ID == input.lineage[0] })
}

// wasDeclaredBefore tells, without a record, that an input was added after the
// column. The order alone does not show it, since a table can be created with its
// columns in any order. But then the input shares a file with the earlier columns.
func (c *Column) wasDeclaredBefore(input inputField) bool {
	if c.standsAfter(input) {
		return false
	}
	inputIDs := lance.FieldIDs(c.snapshot.FieldByID(input.lineage[0]))
	isEarlier := func(id int32) bool { return id >= 0 && id < c.Field.ID }
	lacksInput := func(df *pb.DataFile) bool {
		return slices.ContainsFunc(df.GetFields(), isEarlier) && !slices.ContainsFunc(df.GetFields(), func(id int32) bool { return slices.Contains(inputIDs, id) })
	}
	return slices.ContainsFunc(c.snapshot.Fragments(), func(f *pb.Fragment) bool {
		return len(f.GetFiles()) > 0 && lacksInput(f.GetFiles()[0])
	})
}
