package engine

import (
	"context"
	"errors"
	"time"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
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
	outcome, err := p.table.Update(ctx, func(head *lance.Snapshot) (lance.Change, error) {
		stamps, err := p.newStamps(ctx, head, fresh)
		if err != nil || len(stamps) == 0 {
			return nil, err
		}
		change := lance.SetFieldMetadata{}
		for c, stamp := range stamps {
			metadata, name, err := c.WriteStamp(ctx, p.table.Store, stamp)
			if name != "" {
				created = append(created, name)
			}
			if err != nil {
				return nil, err
			}
			change[c.Field.ID] = metadata
		}
		return change, nil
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
	return outcome.Head.Version(), nil
}

// newStamps returns the stamps of head that the checked fragments would change.
func (p *pass) newStamps(ctx context.Context, head *lance.Snapshot, fresh checked) (map[*computed.Column]computed.Stamp, error) {
	stamps := map[*computed.Column]computed.Stamp{}
	for _, c := range computed.Bind(head) {
		entries := fresh[c.Field.ID]
		if entries == nil || c.Blocked != nil {
			continue
		}
		stamp, err := c.ReadStamp(ctx, p.table.Store)
		if err != nil {
			return nil, err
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
			stamps[c] = computed.Stamp{Signatures: signatures, RecordedAt: head.Version()}
		}
	}
	return stamps, nil
}
