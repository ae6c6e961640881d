package fill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"lancekeeper/engine/internal/commit"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
)

// signGrace is how long a pass that is told to stop may still take to sign
// what it has committed. Unsigned, those fragments would be computed again by LanceDB.
const signGrace = 3 * time.Second

// signing records LanceDB's signatures for all the columns in one commit.
type signing struct {
	job        *Job
	checked    unsigned
	sets       map[*computed.Column]computed.SignatureSet // of the last attempt
	wrote      map[*computed.Column]bool                  // it made the set's file
	created    []string                                   // files
	superseded bool                                       // the inputs of a checked fragment have changed since
}

func (s *signing) commit(ctx context.Context, series *commit.Series) error {
	if len(s.checked) == 0 {
		return nil
	}
	if !series.HasBegun() {
		// A second check of fragments that are signed already must not wait for the lock.
		head, err := s.job.pass.Table.Head(ctx)
		if err != nil {
			return err
		}
		if err := s.findNewSets(ctx, head); err != nil || len(s.sets) == 0 {
			return err
		}
		if err := series.Begin(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := wait.WithGrace(ctx, signGrace)
	defer cancel()
	outcome, err := series.Commit(ctx, s)
	if err != nil {
		return err
	}
	for c, set := range s.sets {
		s.job.state.signatures.Store(c.Field.ID, knownSignatures{metadataKey(outcome.Head.Field(c.Name())), set, time.Now()})
		// A file that was there already may have been pruned just before our commit named it.
		if !s.wrote[c] {
			if _, _, err := c.WriteStamp(ctx, s.job.pass.Table.Store, set); err != nil {
				return err
			}
		}
	}
	return nil
}

// Change implements commit.Staged.
func (s *signing) Change(ctx context.Context, head *lance.Snapshot) (lance.Change, error) {
	if err := s.findNewSets(ctx, head); err != nil || len(s.sets) == 0 {
		return nil, err
	}
	change, columns, files := lance.SetFieldMetadata{}, slices.Collect(maps.Keys(s.sets)), s.job.pass.Table.Store
	s.wrote = map[*computed.Column]bool{}
	var mu sync.Mutex
	err := store.Each(files, len(columns), func(i int) error {
		metadata, name, err := columns[i].WriteStamp(ctx, files, s.sets[columns[i]])
		mu.Lock()
		defer mu.Unlock()
		if change[columns[i].Field.ID] = metadata; name != "" {
			s.created, s.wrote[columns[i]] = append(s.created, name), true
		}
		return err
	})
	return s.job.recordingInputs(change, columns, slices.Collect(maps.Keys(change))), err
}

// Finish implements commit.Staged.
func (s *signing) Finish(ctx context.Context, versions []*lance.Snapshot) {
	var columns computed.Columns
	for _, version := range versions {
		columns = append(columns, computed.Bind(version)...)
	}
	for _, name := range s.created {
		if p := s.job.pass; !columns.UsesStampFile(name) {
			p.Committer.WarnIfLeft(p.Table.Store.Remove(ctx, name))
		}
	}
}

// findNewSets finds the signature sets of head that the checked fragments would change.
func (s *signing) findNewSets(ctx context.Context, head *lance.Snapshot) error {
	p, columns := s.job.pass, computed.Bind(head)
	stored, err := s.job.readSignatures(ctx, columns, func(c *computed.Column) bool { return s.checked[c.Field.ID] != nil })
	if s.sets = map[*computed.Column]computed.SignatureSet{}; err != nil {
		return err
	}
	for field, set := range stored {
		c, signatures := columns.ByID(field), make(map[uint32]uint64, len(head.Fragments()))
		worthSigning, changed := len(set.Signatures) > 0, false
		for _, f := range head.Fragments() {
			id := uint32(f.GetId())
			old, signed := set.Signatures[id]
			if signed {
				signatures[id] = old
			}
			entry, isChecked := s.checked[field][f.GetId()]
			if !isChecked {
				if signed {
					continue
				}
				// Fragments without values are signed along with the column's first values.
				entry = p.Cache.Entries[state.Key{Field: field, Fragment: f.GetId()}]
				if !entry.Empty || !entry.Followed || entry.Stopped {
					continue
				}
			}
			// While the entry holds, head's input files are the ones that we read.
			if !Holds(ctx, &s.job.deletions, head, c, f.GetId(), entry) {
				s.superseded = s.superseded || isChecked
				continue
			}
			signatures[id] = c.Signature(p.URL, f)
			changed = changed || !signed || old != signatures[id]
			worthSigning = worthSigning || !entry.Empty
		}
		if changed && worthSigning {
			s.sets[c] = computed.SignatureSet{Signatures: signatures, RecordedAt: head.Version()}
		}
	}
	return nil
}

// knownSignatures spares passes from fetching a column's signatures again. It expires, as their file may get lost.
type knownSignatures struct {
	key  string
	set  computed.SignatureSet
	time time.Time
}

// metadataKey changes with the definition and with the digest of the signatures' file.
func metadataKey(field *schema.Field) string { return fmt.Sprintf("%q", field.Metadata) }

// readSignatures returns the sets of the wanted columns that are not blocked, by field id.
func (j *Job) readSignatures(ctx context.Context, columns computed.Columns, wanted func(*computed.Column) bool) (map[int32]computed.SignatureSet, error) {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c *computed.Column) bool { return c.Blocked != nil || !wanted(c) })
	sets := map[int32]computed.SignatureSet{}
	var mu sync.Mutex
	return sets, store.Each(j.pass.Table.Store, len(columns), func(i int) (err error) {
		c := columns[i]
		found, _ := j.state.signatures.Load(c.Field.ID)
		known, _ := found.(knownSignatures)
		if key := metadataKey(c.Field); known.key != key || time.Since(known.time) >= store.RecheckAfter {
			if known.set, err = c.ReadStamp(ctx, j.pass.Table.Store); err != nil {
				return fmt.Errorf("the signatures of column %q: %w", c.Name(), err)
			}
			j.state.signatures.Store(c.Field.ID, knownSignatures{key, known.set, time.Now()})
		}
		mu.Lock()
		defer mu.Unlock()
		sets[c.Field.ID] = known.set
		return nil
	})
}
