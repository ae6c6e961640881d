package computed

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

const (
	keyTraining    = "lancekeeper.training" // a TrainingRecord in JSON
	trainingFormat = 1
)

// TrainingRecord tells which vector indexes of a function column have learnt from an earlier version.
type TrainingRecord struct {
	Format int `json:"format"`
	// Replacing is the version whose values are being replaced in place. Until that
	// is done, any index is of that version, however new it is.
	Replacing string            `json:"replacing,omitempty"`
	Earlier   []EarlierTraining `json:"earlier,omitempty"`
}

// EarlierTraining is a sample of a training, and the version whose values it came from.
type EarlierTraining struct {
	Version string         `json:"version"`
	Sample  lance.Training `json:"sample"`
}

// TrainingRecordOf returns an empty record unless the column has one in our format.
func TrainingRecordOf(field *schema.Field) (record TrainingRecord) {
	if json.Unmarshal([]byte(field.Metadata[keyTraining]), &record) != nil || record.Format != trainingFormat {
		return TrainingRecord{}
	}
	return record
}

// IsEmpty reports whether no index can be of an earlier version.
func (r TrainingRecord) IsEmpty() bool { return r.Replacing == "" && len(r.Earlier) == 0 }

// Metadata returns the record as a column stores it.
func (r TrainingRecord) Metadata() map[string]string {
	r.Format = trainingFormat
	text, _ := json.Marshal(r) // plain data
	return map[string]string{keyTraining: string(text)}
}

// Find returns what the record knows of a training. The version is empty if it knows nothing.
func (r TrainingRecord) Find(t lance.Training) EarlierTraining {
	if at := slices.IndexFunc(r.Earlier, func(e EarlierTraining) bool { return t.Keeps(e.Sample) }); at >= 0 {
		return r.Earlier[at]
	}
	if len(t) == 0 {
		return EarlierTraining{}
	}
	return EarlierTraining{r.Replacing, t.Sample()}
}

// replacingMetadata returns what to record of a declaration that replaces vectors in place, if it does.
func (r *reconciling) replacingMetadata(d Declaration) map[string]string {
	holdsVectors := func(f *schema.Field) bool { return strings.HasPrefix(f.LogicalType, "fixed_size_list") }
	isReplaced := r.old.Version != d.Version && (r.old.Format != 0 || r.Adopt == Recompute)
	if r.isNew || d.Keeps || d.Next != nil || !isReplaced || !holdsVectors(r.field) && !slices.ContainsFunc(r.field.Children, holdsVectors) {
		return nil
	}
	record := TrainingRecordOf(r.field)
	record.Replacing = cmp.Or(record.Replacing, r.old.Version, adoptedVersion)
	return record.Metadata()
}
