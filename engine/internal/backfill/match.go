package backfill

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"lancekeeper/engine/internal/rows"
	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/source"
	"lancekeeper/internal/spill"
	"lancekeeper/internal/state"
)

// Rows are matched on disk, in three steps, so that neither the source nor the
// table need fit in memory. A row address is a key like any other.
//
//  1. Both sides' keys are partitioned by hash, and joined a group at a time.
//  2. The pairs are sorted by source row, to meet the values as those stream by.
//  3. The values are sorted by their position in the table.

// sourceKeys are the keys of the source's rows, with the rows' numbers.
type sourceKeys struct {
	groups *spill.Partitions
	rows   int64
	// missing has the first two rows of each text, such as NA, that may stand for a missing
	// key. Its repeats are duplicates only if the table has that text as a key.
	missing map[string][]uint64
	// For row addresses: the version that they belong to, and their fragments.
	version   *lance.Snapshot
	fragments *roaring.Bitmap
}

func (k *sourceKeys) close() {
	if k != nil {
		k.groups.Close()
	}
}

func (b *backfill) readSourceKeys(ctx context.Context) (k *sourceKeys, err error) {
	// The source's size is unknown yet, and seldom far above the table's.
	const leastGroups, mostGroups, groupRows = 256, 4096, 32 << 10
	var tableRows int64
	for _, f := range b.snapshot.Fragments() {
		tableRows += lance.LiveRows(f)
	}
	k = &sourceKeys{missing: map[string][]uint64{}}
	if k.groups, err = spill.NewPartitions(b.TempDir, int(min(max(tableRows/groupRows, leastGroups), mostGroups))); err != nil {
		return nil, err
	}
	if b.key == nil {
		if k.version, err = b.addressedVersion(ctx); err != nil {
			return k, err
		}
		k.fragments = roaring.New()
	}
	return k, b.from.Read(ctx, []source.Column{b.sourceKey}, b.batchBytes, func(values []arrow.Array) error {
		keys, key := values[0], arrays.RawValues(values[0])
		texts, isText := keys.(array.StringLike)
		for row := range keys.Len() {
			if keys.IsNull(row) || isText && k.repeatsMissing(texts.Value(row), uint64(k.rows)+uint64(row)) {
				continue
			}
			if k.fragments != nil {
				k.fragments.Add(binary.LittleEndian.Uint32(key(row)[4:]))
			}
			if err := k.groups.Add(key(row), uint64(k.rows)+uint64(row)); err != nil {
				return err
			}
		}
		k.rows += int64(keys.Len())
		return nil
	})
}

func (k *sourceKeys) repeatsMissing(key string, row uint64) bool {
	if !source.IsMissingKey(key) {
		return false
	}
	earlier := k.missing[key]
	if len(earlier) < 2 {
		k.missing[strings.Clone(key)] = append(earlier, row)
	}
	return earlier != nil
}

func (b *backfill) addressedVersion(ctx context.Context) (*lance.Snapshot, error) {
	if b.AtVersion == 0 {
		b.AtVersion = b.snapshot.Version()
		return b.snapshot, nil
	}
	version, err := b.pass.Table.Earlier(ctx, b.snapshot, b.AtVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, cannot("the table has no version %d, or no longer; export the row addresses again, or match by a key with --on", b.AtVersion)
	}
	return version, err
}

// addressed reports whether row addresses mean the same rows in f as in their own version.
func (k *sourceKeys) addressed(f *pb.Fragment) bool {
	return lance.IsSameFragment(k.version.Fragment(f.GetId()), f)
}

func (k *sourceKeys) checkAddresses(head *lance.Snapshot) error {
	if k.version == nil {
		return nil
	}
	for id := range roaring.Values(k.fragments) {
		if f := head.Fragment(uint64(id)); k.version.HasHadFragment(id) && (f == nil || !k.addressed(f)) {
			return cannot("the source addresses rows of fragment %d, which has been compacted away, rewritten or deleted; nothing was changed. "+
				"Export the row addresses again, or match by a key with --on", id)
		}
	}
	return nil
}

// positions number the physical rows of some fragments, one after another.
type positions struct {
	fragments []*pb.Fragment
	starts    []uint64 // of each fragment, then the end
}

func positionsOf(fragments []*pb.Fragment) positions {
	p := positions{fragments, make([]uint64, len(fragments)+1)}
	for i, f := range fragments {
		p.starts[i+1] = p.starts[i] + f.GetPhysicalRows()
	}
	return p
}

func (p positions) shareBefore(fragment int) float64 {
	return float64(p.starts[fragment]) / float64(max(p.starts[len(p.fragments)], 1))
}

func (p positions) fragmentAt(position uint64) int {
	return sort.Search(len(p.fragments), func(i int) bool { return p.starts[i+1] > position })
}

func (b *backfill) newSorter() *spill.Sorter { return spill.NewSorter(b.TempDir, 4*b.batchBytes) }

// pairRows returns the table's positions, sorted by the source row that they match.
func (b *backfill) pairRows(ctx context.Context, at positions, pairs *spill.Sorter, done func(share float64)) error {
	tableKeys, err := spill.NewPartitions(b.TempDir, b.keys.groups.Len())
	if err != nil {
		return err
	}
	defer tableKeys.Close()
	for i, f := range at.fragments {
		if err := b.addTableKeys(ctx, tableKeys, f, at.starts[i]); err != nil {
			return fmt.Errorf("fragment %d: %w", f.GetId(), err)
		}
		done(at.shareBefore(i+1) / 2)
	}
	var index spill.Index
	var sourceRows, tableRows []uint64
	flush := func() error {
		rows := spill.Rows{Positions: sourceRows, Columns: []arrow.Array{spill.Uint64s(tableRows)}}
		sourceRows, tableRows = make([]uint64, 0, len(sourceRows)), make([]uint64, 0, len(tableRows))
		return errors.Join(pairs.Add(rows), ctx.Err())
	}
	for group := range tableKeys.Len() {
		if err := index.Load(b.keys.groups, group, func(first, second uint64) error { return b.duplicateKey(ctx, first, second) }); err != nil {
			return err
		}
		err := tableKeys.Each(group, func(key []byte, position uint64) error {
			if twice := b.keys.missing[string(key)]; len(twice) == 2 {
				return b.duplicateKey(ctx, twice[0], twice[1])
			}
			if sourceRow, found := index.Find(key); found {
				sourceRows, tableRows = append(sourceRows, sourceRow), append(tableRows, position)
			}
			if len(sourceRows) < rows.MostInBatch {
				return nil
			}
			return flush()
		})
		if err != nil {
			return err
		}
		done(0.5 + float64(group+1)/float64(tableKeys.Len())/2)
	}
	return flush()
}

func (b *backfill) addTableKeys(ctx context.Context, to *spill.Partitions, f *pb.Fragment, first uint64) error {
	if b.key == nil && !b.keys.addressed(f) {
		return nil
	}
	deleted, err := b.pass.Table.Deleted(ctx, f)
	if err != nil {
		return err
	}
	reader := b.pass.Table.ReadFragment(f)
	defer func() { _ = reader.Close() }()
	read := func(start int64, n int) (arrow.Array, error) {
		addresses := make([]uint64, n)
		for i := range addresses {
			addresses[i] = lance.RowAddress(f.GetId(), uint32(start)+uint32(i))
		}
		return spill.Uint64s(addresses), nil
	}
	step := int64(rows.MostInBatch)
	if b.key != nil {
		cursor, err := reader.Cursor(ctx, b.key)
		if err != nil {
			return err
		}
		read, step = cursor.Read, min(max(b.batchBytes/cursor.RowBytes(), 1), step)
	}
	for start := int64(0); start < reader.Rows(); start += step {
		keys, err := read(start, int(min(step, reader.Rows()-start)))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		key := arrays.RawValues(keys)
		for _, row := range rows.All(keys.Len()).Minus(rows.Nulls(keys)).Minus(state.RowsOf(deleted).Within(start, keys.Len())) {
			if err := to.Add(key(int(row)), first+uint64(start)+uint64(row)); err != nil {
				return err
			}
		}
	}
	return nil
}

// duplicateKey reads the source again, to spell the key as it does.
func (b *backfill) duplicateKey(ctx context.Context, first, second uint64) error {
	row := int64(first)
	return b.from.Read(ctx, []source.Column{b.sourceKey}, b.batchBytes, func(values []arrow.Array) error {
		if row >= int64(values[0].Len()) {
			row -= int64(values[0].Len())
			return nil
		}
		return cannot("%s has the duplicate key %s = %s, in %s and %s", b.From, b.sourceKey.Name,
			rows.Show(values[0], int32(row)), b.from.Place(int64(first)), b.from.Place(int64(second)))
	})
}

// sortValues streams the source's values past the pairs, and notes in each part what it matches.
func (b *backfill) sortValues(ctx context.Context, at positions, parts []*part, pairs, sorted *spill.Sorter, done func(share float64)) error {
	var first uint64
	return b.from.Read(ctx, b.columns, b.batchBytes, func(values []arrow.Array) error {
		defer func() { first += uint64(values[0].Len()) }()
		done(float64(first) / float64(b.keys.rows))
		for {
			matched, _, err := pairs.Next(first + uint64(values[0].Len()))
			if err != nil || len(matched.Positions) == 0 {
				return err
			}
			targets := matched.Columns[0].(*array.Uint64).Uint64Values()
			// Many rows may share a key, but no more than a batch's worth is copied at once.
			for from := 0; from < len(targets); from += values[0].Len() {
				to := min(from+values[0].Len(), len(targets))
				rows := make([]int32, to-from)
				for i, sourceRow := range matched.Positions[from:to] {
					p := parts[at.fragmentAt(targets[from+i])]
					p.sourceRows.Add(sourceRow)
					rows[i], p.rows = int32(sourceRow-first), p.rows+1
				}
				columns, err := b.admit(values, rows)
				if err == nil && !b.DryRun {
					err = sorted.Add(spill.Rows{Positions: slices.Clone(targets[from:to]), Columns: columns})
				}
				if err != nil {
					return err
				}
			}
		}
	})
}

// admit takes matched rows out of a batch of the source, and checks that the table may hold them.
func (b *backfill) admit(values []arrow.Array, rows []int32) (columns []arrow.Array, err error) {
	columns = make([]arrow.Array, len(values))
	for i, field := range b.fields {
		if columns[i], err = b.snapshot.RegisterExternal(field, arrays.Take(values[i], rows)); err != nil {
			return nil, cannot("%q: %w", field.Name, err)
		}
	}
	return columns, nil
}
