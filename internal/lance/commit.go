package lance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
	"lancekeeper/internal/wait"
)

var (
	// ErrConflict means that another writer took the version number.
	ErrConflict = errors.New("another writer committed first")
	// ErrUnknownOutcome means that the commit may have landed, so the files it
	// names must stay. After any other error it has not.
	ErrUnknownOutcome = errors.New("the outcome of the commit is unknown")
)

// Change is one operation on a table.
type Change interface {
	// apply edits the draft and records the operation in its transaction. The
	// draft shares the head's messages and slices: clone before editing.
	apply(head *Snapshot, d *draft) error
	// showsIn reports whether a later version was built on this change.
	showsIn(later *Snapshot) bool
}

type draft struct {
	manifest    *pb.Manifest
	indices     []*pb.Index
	transaction *pb.Transaction
}

// Outcome says what Update did.
type Outcome struct {
	Head      *Snapshot // the version committed, else the last one seen
	Committed bool
	Conflicts int // races lost on the way
}

// updateTimeLimit ends a run of lost races, so that the caller can plan again.
const updateTimeLimit = time.Minute

// Update calls decide with the newest version, and commits the change that it
// returns, if any. After a lost race it calls decide again with the new head.
// Lance's conflict rules play no part: decide alone judges what is still valid.
func (t *Table) Update(ctx context.Context, decide func(head *Snapshot) (Change, error)) (Outcome, error) {
	var outcome Outcome
	attempt := func() error {
		head, err := t.Head(ctx)
		if err != nil {
			return err
		}
		outcome.Head = head
		if err := t.CheckWritable(ctx, head); err != nil {
			return err
		}
		change, err := decide(head)
		if err != nil || change == nil {
			return err
		}
		next, err := t.commit(ctx, head, change)
		if err == nil {
			outcome.Head, outcome.Committed = next, true
		}
		return err
	}
	pause := &backoff.ExponentialBackOff{
		InitialInterval: 2 * time.Millisecond, MaxInterval: 200 * time.Millisecond,
		Multiplier: 1.5, RandomizationFactor: 0.9,
	}
	for deadline := time.Now().Add(updateTimeLimit); ; {
		err := attempt()
		if !errors.Is(err, ErrConflict) {
			return outcome, err
		}
		outcome.Conflicts++
		if time.Now().After(deadline) {
			return outcome, fmt.Errorf("%w, %d times in a row", err, outcome.Conflicts)
		}
		if err := wait.Sleep(ctx, pause.NextBackOff()); err != nil {
			return outcome, err
		}
	}
}

// commit tries once to make the version after head.
func (t *Table) commit(ctx context.Context, head *Snapshot, change Change) (*Snapshot, error) {
	next, transaction, err := successor(head, change)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Cancelling stops nothing from here on, since we must learn the outcome to clean up.
	ctx = context.WithoutCancel(ctx)
	transactionPath := "_transactions/" + next.manifest.GetTransactionFile()
	hasFile := next.manifest.GetTransactionFile() != ""
	if hasFile {
		if err := store.WriteAll(ctx, t.Store, transactionPath, transaction); err != nil {
			return nil, err
		}
	}
	if err := t.publish(ctx, next, change); err != nil {
		if errors.Is(err, ErrUnknownOutcome) {
			t.hasLeftovers.Store(true)
		} else if hasFile {
			_ = t.Store.Remove(ctx, transactionPath) // else it is left to Sweep
		}
		return nil, err
	}
	t.newest.Store(next)
	t.readable.CompareAndSwap(head, next)
	if last := t.shardless.Load(); last != nil && last.version == head.Version() {
		t.shardless.Store(&sighting{next.Version(), last.listed})
	}
	return next, nil
}

// successor builds the next version, and its transaction, in memory.
func successor(head *Snapshot, change Change) (*Snapshot, []byte, error) {
	d := &draft{
		manifest:    shallowClone(head.manifest),
		indices:     head.indices,
		transaction: &pb.Transaction{ReadVersion: head.Version(), Uuid: uuid.NewString()},
	}
	m, now := d.manifest, time.Now()
	m.Version++
	m.Timestamp = &pb.Manifest_Timestamp{Seconds: now.Unix(), Nanos: int32(now.Nanosecond())}
	m.Writer = &pb.Manifest_Writer{Library: WriterLibrary, Version: WriterVersion}
	m.Tag, m.TransactionFile = "", ""
	if m.GetWriterFlags()&flagNoTransactionFiles == 0 {
		m.TransactionFile = fmt.Sprintf("%d-%s.txn", head.Version(), d.transaction.GetUuid())
	}
	if err := change.apply(head, d); err != nil {
		return nil, nil, err
	}
	d.setFlags()
	transaction, err := proto.Marshal(d.transaction)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := encodeManifest(m, d.indices, transaction)
	if err != nil {
		return nil, nil, err
	}
	next, err := newSnapshot(m, d.indices, head.naming, encoded)
	return next, transaction, err
}

// What our manifests say of their writer. Lance parses the version as semver.
const (
	WriterLibrary = "lancekeeper"
	WriterVersion = "0.1.0"
)

// publish makes next the table's newest version.
func (t *Table) publish(ctx context.Context, next *Snapshot, change Change) error {
	if err := t.removeHint(ctx); err != nil {
		return err
	}
	if err := t.put(ctx, next); err != nil {
		return err
	}
	l, err := t.list(ctx, next.Version()-1)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	if err := t.confirmOnChain(ctx, next, l.versions, change); err != nil {
		return err
	}
	t.writeHint(ctx, l.naming, l.head())
	return nil
}

// put claims the version's name. A failed put may have landed all the same.
func (t *Table) put(ctx context.Context, next *Snapshot) error {
	name := next.naming.manifestPath(next.Version())
	putErr := t.Store.PutIfAbsent(ctx, name, next.encoded)
	if putErr == nil {
		return nil
	}
	found, err := store.ReadAll(ctx, t.Store, name)
	switch {
	case err == nil && next.isEncodedAs(found):
		return nil
	case err == nil || errors.Is(putErr, fs.ErrExist):
		return ErrConflict
	case errors.Is(err, fs.ErrNotExist) && !errors.Is(putErr, store.ErrMayLand):
		// The put has failed, unless the table has moved on and cleanup has already removed our version.
		head, err := t.HeadVersion(ctx)
		if errors.Is(err, ErrNoTable) || err == nil && head < next.Version() {
			return putErr
		}
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, putErr)
}

// confirmOnChain undoes a put that succeeded only because cleanup had freed the
// name of an old version, far below the head.
func (t *Table) confirmOnChain(ctx context.Context, ours *Snapshot, versions []uint64, change Change) error {
	above, _ := slices.BinarySearch(versions, ours.Version()+1)
	if above == len(versions) {
		if t.Store.ObjectStore() == nil {
			return nil
		}
		if ours.Version() > 1 && !slices.Contains(versions, ours.Version()-1) {
			return t.confirmNotDropped(ctx, ours)
		}
		t.confirmed.Store(&confirmedCommit{ours, time.Now()})
		return nil
	}
	later, err := t.read(ctx, ours.naming, versions[above])
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	// The next commit may have undone ours, by a restore or a delete. In that case it
	// is newer than ours, and cleanup has not freed our version's name.
	undone := later.Version() == ours.Version()+1 && later.Time().After(ours.Time()) &&
		slices.Contains(versions, ours.Version()-1)
	if undone || change.showsIn(later) {
		return nil
	}
	return t.takeBack(ctx, ours, "lies below the head")
}

// confirmNotDropped checks a commit whose predecessor is gone. In an object store a put succeeds
// even in a dropped table. A drop, unlike a cleanup, also removes the other writers' files.
func (t *Table) confirmNotDropped(ctx context.Context, ours *Snapshot) error {
	for _, fragment := range ours.Fragments() {
		for _, f := range fragment.GetFiles() {
			if f.BaseId != nil || strings.HasSuffix(f.GetPath(), ourDataSuffix) {
				continue
			}
			if there, err := store.Exists(ctx, t.Store, DataPath(f)); err != nil {
				return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
			} else if there {
				return nil
			}
			// A compaction and its cleanup may have followed us since the listing.
			if head, err := t.HeadVersion(ctx); err != nil || head != ours.Version() {
				return fmt.Errorf("%w: the table was dropped or cleaned up meanwhile", ErrUnknownOutcome)
			}
			return t.takeBack(ctx, ours, "is left of a dropped table")
		}
	}
	return nil
}

func (t *Table) takeBack(ctx context.Context, ours *Snapshot, why string) error {
	if err := t.Store.Remove(ctx, ours.naming.manifestPath(ours.Version())); err != nil {
		return fmt.Errorf("%w: version %d %s: %w", ErrUnknownOutcome, ours.Version(), why, err)
	}
	return ErrConflict
}

// shallowClone copies a message's own fields, unknown ones too, and shares
// what they point to.
func shallowClone[M proto.Message](m M) M {
	from := m.ProtoReflect()
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return to.Interface().(M)
}
