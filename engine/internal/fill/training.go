package fill

import (
	"context"
	"maps"
	"slices"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/policy"
)

// A vector index that has learnt from one model answers badly for another, and Lance's
// optimize never trains it again. So the column records the trainings that its indexes had
// when the last old value went, and an index needs a rebuild while it keeps one of those.

// outdatedTrainings returns those of a column's indexes that the record has of another version, by index name.
func (j *Job) outdatedTrainings(ctx context.Context, s *lance.Snapshot, field int32, record computed.TrainingRecord, version string) (map[string][]computed.EarlierTraining, error) {
	found := map[string][]computed.EarlierTraining{}
	for _, index := range s.Indexes() {
		if index.Kind != lance.VectorKind || !index.DependsOn(s.WholeColumns([]int32{field})) {
			continue
		}
		for _, segment := range index.Segments {
			id := lance.SegmentID(segment)
			training, known := j.state.trainings[id]
			if !known {
				var err error
				if training, err = j.pass.Table.TrainingOf(ctx, segment); err != nil {
					return nil, err
				}
				j.state.trainings[id] = training
			}
			if earlier := record.Find(training); earlier.Version != "" && earlier.Version != version {
				found[index.Name] = append(found[index.Name], earlier)
			}
		}
	}
	return found, nil
}

// findOutdatedIndexes reads no file unless a column has a record.
func (j *Job) findOutdatedIndexes(ctx context.Context, facts policy.Facts) (map[string]policy.OutdatedIndex, error) {
	live := map[string]bool{}
	for _, index := range facts.Snapshot.Indexes() {
		for _, segment := range index.Segments {
			live[lance.SegmentID(segment)] = true
		}
	}
	maps.DeleteFunc(j.state.trainings, func(id string, _ lance.Training) bool { return !live[id] })
	outdated := map[string]policy.OutdatedIndex{}
	for _, c := range facts.Columns {
		record := computed.TrainingRecordOf(c.Field)
		if c.Declaration == nil || record.IsEmpty() {
			continue
		}
		found, err := j.outdatedTrainings(ctx, facts.Snapshot, c.Field.ID, record, c.Declaration.Version)
		if err != nil {
			return nil, err
		}
		for name, earlier := range found {
			outdated[name] = policy.OutdatedIndex{Version: earlier[0].Version, MustWait: record.Replacing != "" || c.Declaration.Next != nil}
		}
	}
	return outdated, nil
}

// finalRecord returns a column's record for when all of its values are of this version.
func (j *Job) finalRecord(ctx context.Context, s *lance.Snapshot, field int32, record computed.TrainingRecord, version string) (final computed.TrainingRecord, _ error) {
	found, err := j.outdatedTrainings(ctx, s, field, record, version)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		for _, earlier := range found[name] {
			if !slices.ContainsFunc(final.Earlier, func(e computed.EarlierTraining) bool { return slices.Equal(e.Sample, earlier.Sample) }) {
				final.Earlier = append(final.Earlier, earlier)
			}
		}
	}
	return final, err
}

// recordTrainings follows a fill that has left nothing over. It also drops the trainings that no index
// keeps. It goes by the plan's indexes, since one that is built from now on sees only new values.
func (j *Job) recordTrainings(ctx context.Context, planner job.Planner) error {
	plan, err := planner.Plan(ctx)
	if err != nil {
		return err
	}
	for _, column := range plan.Columns {
		c, record := column.Column, computed.TrainingRecordOf(column.Column.Field)
		isWaiting := slices.ContainsFunc(column.Unsettled, func(u policy.Unsettled) bool { return u.Deferred })
		if c.Declaration == nil || record.IsEmpty() || column.Blocked != nil || isWaiting {
			continue
		}
		final, err := j.finalRecord(ctx, plan.Snapshot, c.Field.ID, record, c.Declaration.Version)
		if err != nil {
			return err
		}
		if record.Replacing == "" && len(final.Earlier) == len(record.Earlier) {
			continue
		}
		planner.Invalidate()
		if _, err := j.pass.Committer.Commit(ctx, commit.Func(func(head *lance.Snapshot) (lance.Change, error) {
			if now := head.FieldByID(c.Field.ID); now == nil || !maps.Equal(now.Metadata, c.Field.Metadata) {
				return nil, nil
			}
			return lance.SetFieldMetadata{c.Field.ID: final.Metadata()}, nil
		})); err != nil {
			return err
		}
	}
	return nil
}
