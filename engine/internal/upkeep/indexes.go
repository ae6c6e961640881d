package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/internal/tidy"
	"lancekeeper/policy"
)

// leastVectors is what a product quantizer needs. Fewer are searched fast enough without an index.
const leastVectors = 256

// index is one that exists, other than a zone map, or one that is declared.
type index struct {
	lance.Index
	column    string
	declared  *tidy.Declared
	leastRows int64
	// problem is why it is not as declared, or cannot be kept.
	problem error
	facts   tidy.Index
}

func (j *Job) describeIndexes(ctx context.Context, plan *job.Plan) (map[string]index, error) {
	head, rules := plan.Snapshot, j.pass.Rules.Upkeep
	indexes, segments := map[string]index{}, map[string]bool{}
	for _, planned := range plan.Indexes {
		if planned.Kind == lance.ZoneMapKind {
			continue
		}
		i := index{Index: planned.Index, column: planned.ColumnName, facts: tidy.Index{Kept: rules.Indexes}}
		// A version that gives the same vectors can give the same model, which must not be trained for ever.
		if trained, ok := j.cache().Trained[i.Name]; ok && !planned.NeedsRebuild {
			j.cache().Trained[i.Name] = state.Training{Rows: trained.Rows}
		}
		i.facts.Outdated = planned.NeedsRebuild && !j.cache().Trained[i.Name].WasOutdated
		for _, segment := range i.Segments {
			segments[lance.SegmentID(segment)] = true
			if _, err := lance.Covered(segment); err != nil {
				i.problem, i.facts.Frozen = err, true
			}
		}
		i.facts.Frozen = i.facts.Frozen || len(i.Path) == 0
		indexes[i.Name] = i
	}
	maps.DeleteFunc(j.cache().Segments, func(id string, _ state.Segment) bool { return !segments[id] })
	for _, declared := range rules.Declared {
		// A column of ours that could not be declared says why itself.
		isOurs := func(c policy.SQLColumn) bool { return c.Name == declared.Column }
		if j.pass.Function(declared.Column) != nil || slices.ContainsFunc(j.pass.Rules.SQLColumns(), isOurs) {
			declared.Named = false
		}
		declare(indexes, head, &declared)
	}
	maps.DeleteFunc(j.cache().Trained, func(name string, _ state.Training) bool { return indexes[name].Segments == nil })
	for name, i := range indexes {
		if i.Kind == lance.VectorKind {
			i.leastRows = leastVectors
		}
		i.facts.Name, i.facts.LeastRows, i.facts.Trained, i.facts.Unfilled = name, i.leastRows, j.cache().Trained[name].Rows, unfilled(plan, i)
		if err := j.describeSegments(ctx, head, &i); err != nil {
			return nil, fmt.Errorf("index %q: %w", name, err)
		}
		indexes[name] = i
	}
	return indexes, nil
}

// declare marks the index that meets a declaration, or adds one to be created.
func declare(indexes map[string]index, head *lance.Snapshot, d *tidy.Declared) {
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		if i := indexes[name]; i.column == d.Column && i.Kind == d.Family() {
			i.declared, i.facts.Kept = d, true
			indexes[name] = i
			return
		}
	}
	i := index{Index: lance.Index{Name: d.Name, Kind: d.Family(), Covered: roaring.New()}, column: d.Column, declared: d}
	fields := head.Fields()
	for name := range strings.SplitSeq(d.Column, ".") {
		at := slices.IndexFunc(fields, func(f *schema.Field) bool { return f.Name == name })
		if at < 0 && !d.Named {
			return
		} else if at < 0 {
			i.Path, i.problem = nil, fmt.Errorf("indexes names %q, which is not a column of the table", d.Column)
			break
		}
		i.Path, fields = append(i.Path, fields[at]), fields[at].Children
	}
	// Lance's default name may belong to another kind of index on the column.
	isTaken := func() bool {
		return indexes[i.Name].Name != "" || slices.ContainsFunc(head.Indexes(), func(other lance.Index) bool { return other.Name == i.Name })
	}
	for n := 2; isTaken(); n++ {
		i.Name = d.Name + "_" + strconv.Itoa(n)
	}
	i.facts.Kept, i.facts.Frozen = true, i.problem != nil
	indexes[i.Name] = i
}

// unfilled returns the fragments in which the index's column awaits a fill.
func unfilled(plan *job.Plan, i index) map[uint64]bool {
	fragments := map[uint64]bool{}
	if at := slices.IndexFunc(plan.Columns, func(c policy.ColumnPlan) bool { return len(i.Path) > 0 && c.Column.Field == i.Column() }); at >= 0 {
		for _, u := range plan.Columns[at].Unsettled {
			fragments[u.Fragment] = true
		}
	}
	return fragments
}

func (j *Job) describeSegments(ctx context.Context, head *lance.Snapshot, i *index) error {
	for _, segment := range i.Segments {
		origin, err := j.originOf(ctx, head, segment, i.Kind == lance.VectorKind)
		if err != nil {
			return err
		}
		facts := tidy.Segment{ID: lance.SegmentID(segment), Rows: origin.Rows, NextRowID: origin.NextRowID}
		for _, f := range segment.GetFiles() {
			facts.Bytes += int64(f.GetSize())
		}
		for id := range roaring.Values(coveredIn(head, segment)) {
			facts.Fragments = append(facts.Fragments, uint64(id))
		}
		for _, f := range head.Fragments() {
			if id := uint32(f.GetId()); origin.Fragments.Contains(id) && !i.Covered.Contains(id) {
				facts.Saw = append(facts.Saw, f.GetId())
			}
		}
		slices.Sort(facts.Saw)
		i.facts.Segments, i.facts.Capacity = append(i.facts.Segments, facts), max(i.facts.Capacity, origin.Capacity)
		if d := i.declared; d != nil && origin.Model != "" {
			kind, metric, _ := strings.Cut(origin.Model, " ")
			if asked, ok := d.Options["metric"]; kind != d.Kind || ok && asked != metric {
				i.problem = fmt.Errorf("it is %s with the metric %s, unlike its declaration; drop it to have it built anew", kind, metric)
			}
		}
	}
	return nil
}

// originOf says what a segment may have entries for. For one that we have not built, that is
// all that the table had in the first version with it, or in the oldest that is left.
func (j *Job) originOf(ctx context.Context, head *lance.Snapshot, segment *pb.Index, isVector bool) (state.Segment, error) {
	id, table := lance.SegmentID(segment), j.pass.Table
	origin, known := j.cache().Segments[id]
	if !j.pass.Rules.Upkeep.IsActive() || known && (!isVector || origin.Capacity != 0) {
		return origin, nil
	}
	if !known {
		versions, err := table.Versions(ctx)
		if err != nil {
			return origin, err
		}
		first := head
		sort.Search(len(versions), func(at int) bool {
			if versions[at] >= head.Version() {
				return true
			}
			version, err := table.Earlier(ctx, head, versions[at])
			if err != nil || !hasSegment(version, id) { // a later version only makes us more careful
				return false
			}
			first = version
			return true
		})
		all, last := roaring.New(), first.MaxFragmentID()
		for _, f := range first.Fragments() {
			last = max(last, f.GetId())
		}
		all.AddRange(0, last+1)
		origin = state.Segment{Fragments: state.RowsOf(all), NextRowID: first.NextRowID()}
		for id := range roaring.Values(coveredIn(first, segment)) {
			origin.Rows += lance.LiveRows(first.Fragment(uint64(id)))
		}
	}
	if isVector {
		origin.Capacity = -1 // of a format that we cannot read: it is never retrained for its size
		err := table.ReadIndexFile(ctx, segment, "index.idx", func(r *file.Reader) error { return readModel(r, &origin) })
		if errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil {
			return origin, ctx.Err()
		}
	}
	j.cache().Segments[id], j.pass.Cache.Changed = origin, true
	return origin, nil
}

// readModel takes the kind, the metric and the number of partitions from a vector segment.
func readModel(r *file.Reader, origin *state.Segment) error {
	var model struct {
		Kind   string `json:"type"`
		Metric string `json:"distance_type"`
	}
	position, err := strconv.Atoi(r.Metadata()["lance:ivf"])
	if err = errors.Join(err, json.Unmarshal([]byte(r.Metadata()["lance:index"]), &model)); err != nil {
		return err
	}
	message, err := r.GlobalBuffer(position)
	if err != nil {
		return err
	}
	// These are Lance's default sizes of a partition.
	partitionRows := int64(8192)
	if strings.Contains(model.Kind, "HNSW") {
		partitionRows = 1 << 20
	}
	const lengthsField = 3 // packed varints, one for each partition
	for len(message) > 0 {
		number, _, tagSize := protowire.ConsumeTag(message)
		_, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if number == lengthsField {
			lengths, _ := protowire.ConsumeBytes(message[tagSize:])
			lastBytes := slices.DeleteFunc(slices.Clone(lengths), func(b byte) bool { return b >= 0x80 })
			origin.Capacity, origin.Model = max(int64(len(lastBytes)), 1)*partitionRows, strings.ToLower(model.Kind+" "+model.Metric)
		}
		message = message[size:]
	}
	return nil
}
