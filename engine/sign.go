package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/store"
)

// signGrace is how long a pass that is told to stop may still take to sign
// what it has committed. Unsigned, those fragments would be computed again.
const signGrace = 3 * time.Second

// checked are the fragments, by field id, whose values we have just checked.
type checked map[int32]map[uint64]state.Entry

// sign records LanceDB's signatures for all the columns in one commit. It
// returns the version in which they are in force.
func (p *pass) sign(ctx context.Context, turn *commitTurn, done []*staged) (uint64, error) {
	fresh := checked{}
	for _, s := range done {
		for _, c := range s.columns {
			if !c.entry.Followed {
				continue
			}
			if fresh[c.field] == nil {
				fresh[c.field] = map[uint64]state.Entry{}
			}
			fresh[c.field][s.fragment] = c.entry
		}
	}
	if len(fresh) == 0 {
		return p.snapshot.Version(), nil
	}
	if turn.release == nil {
		// A second look at signed fragments must not wait for a turn.
		head, err := p.table.Head(ctx)
		if err != nil {
			return 0, err
		}
		if stamps, err := p.newStamps(ctx, head, fresh); err != nil || len(stamps) == 0 {
			return head.Version(), err
		}
		if err := turn.begin(ctx); err != nil {
			return 0, err
		}
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(signGrace, cancel) })()
	return p.commitStamps(lingering, fresh)
}

func (p *pass) commitStamps(ctx context.Context, fresh checked) (uint64, error) {
	var created []string
	var stamps map[*computed.Column]computed.SignatureSet
	outcome, err := p.table.Update(ctx, func(head *lance.Snapshot) (_ lance.Change, err error) {
		if stamps, err = p.newStamps(ctx, head, fresh); err != nil || len(stamps) == 0 {
			return nil, err
		}
		change, columns := lance.SetFieldMetadata{}, slices.Collect(maps.Keys(stamps))
		var mu sync.Mutex
		return change, store.Each(p.table.Store, len(columns), func(i int) error {
			metadata, name, err := columns[i].WriteStamp(ctx, p.table.Store, stamps[columns[i]])
			mu.Lock()
			defer mu.Unlock()
			if change[columns[i].Field.ID] = metadata; name != "" {
				created = append(created, name)
			}
			return err
		})
	})
	p.countCommit(outcome)
	if len(created) > 0 && !errors.Is(err, lance.ErrUnknownOutcome) {
		columns := computed.Bind(outcome.Head)
		for _, name := range created {
			if !columns.UsesStampFile(name) {
				p.warnIfLeft(p.table.Store.Remove(context.WithoutCancel(ctx), name))
			}
		}
	}
	if err != nil {
		return 0, err
	}
	for c, stamp := range stamps {
		p.knownStamps.Store(c.Field.ID, knownStamp{stampKey(outcome.Head.Field(c.Name()).Metadata), stamp})
	}
	return outcome.Head.Version(), nil
}

// knownStamp spares a pass from fetching a column's signatures again.
type knownStamp struct {
	key string
	computed.SignatureSet
}

// stampKey covers the definition and the digest of the signatures' file.
func stampKey(fieldMetadata map[string]string) string { return fmt.Sprintf("%q", fieldMetadata) }

func (p *pass) readStamp(ctx context.Context, c *computed.Column) (computed.SignatureSet, error) {
	key := stampKey(c.Field.Metadata)
	if known, ok := p.knownStamps.Load(c.Field.ID); ok && known.(knownStamp).key == key {
		return known.(knownStamp).SignatureSet, nil
	}
	stamp, err := c.ReadStamp(ctx, p.table.Store)
	if err == nil {
		p.knownStamps.Store(c.Field.ID, knownStamp{key, stamp})
	}
	return stamp, err
}

// readStamps returns those of the wanted columns that are not blocked, by field id.
func (p *pass) readStamps(ctx context.Context, columns computed.Columns, wanted func(*computed.Column) bool) (map[int32]computed.SignatureSet, error) {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c *computed.Column) bool { return c.Blocked != nil || !wanted(c) })
	stamps := map[int32]computed.SignatureSet{}
	var mu sync.Mutex
	return stamps, store.Each(p.table.Store, len(columns), func(i int) error {
		stamp, err := p.readStamp(ctx, columns[i])
		if err != nil {
			return fmt.Errorf("the signatures of column %q: %w", columns[i].Name(), err)
		}
		mu.Lock()
		defer mu.Unlock()
		stamps[columns[i].Field.ID] = stamp
		return nil
	})
}

// newStamps returns the stamps of head that the checked fragments would change.
func (p *pass) newStamps(ctx context.Context, head *lance.Snapshot, fresh checked) (map[*computed.Column]computed.SignatureSet, error) {
	columns := computed.Bind(head)
	stored, err := p.readStamps(ctx, columns, func(c *computed.Column) bool { return fresh[c.Field.ID] != nil })
	if err != nil {
		return nil, err
	}
	stamps := map[*computed.Column]computed.SignatureSet{}
	for _, c := range columns {
		entries := fresh[c.Field.ID]
		stamp, wanted := stored[c.Field.ID]
		if !wanted {
			continue
		}
		signatures := map[uint32]uint64{}
		worthSigning := len(stamp.Signatures) > 0
		changed := false
		for _, f := range head.Fragments() {
			id := uint32(f.GetId())
			old, signed := stamp.Signatures[id]
			if signed {
				signatures[id] = old
			}
			entry, isFresh := entries[f.GetId()]
			if !isFresh {
				// Fragments without values wait for the column's first stamp.
				entry = p.cache.Entries[state.Key{Field: c.Field.ID, Fragment: f.GetId()}]
				if signed || !entry.Empty || !entry.Followed || entry.Stopped {
					continue
				}
			}
			// While the basis holds, head's input files are the ones we read.
			if !p.holds(ctx, head, c, f.GetId(), entry) {
				p.report.Unfinished = p.report.Unfinished || isFresh
				continue
			}
			signatures[id] = c.Signature(p.url, f)
			changed = changed || !signed || old != signatures[id]
			worthSigning = worthSigning || !entry.Empty
		}
		if changed && worthSigning {
			stamps[c] = computed.SignatureSet{Signatures: signatures, RecordedAt: head.Version()}
		}
	}
	return stamps, nil
}
