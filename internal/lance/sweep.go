package lance

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/store"
)

// Journal records the files that are made through t from now on, so that Sweep
// finds them if this process dies. end reports whether some files may be left
// over, in which case the journal stays for Sweep. Call neither while t is in use.
func (t *Table) Journal() (end func(failed bool) (hasLeftovers bool)) {
	endJournal := t.Store.Journal(func() uint64 {
		if newest := t.newest.Load(); newest != nil {
			return newest.Version()
		}
		return 0
	})
	t.Store = watchedRemovals{t.Store, t}
	return func(failed bool) bool {
		hasLeftovers := failed || t.hasLeftovers.Load()
		endJournal(!hasLeftovers)
		return hasLeftovers
	}
}

type watchedRemovals struct {
	store.Store
	table *Table
}

func (w watchedRemovals) Remove(ctx context.Context, name string) error {
	err := w.Store.Remove(ctx, name)
	// Files left in a Ray job's mailbox are removed with it, and Mailbox.Discard reports if that fails.
	if err != nil && !mailboxPath.MatchString(name) {
		w.table.hasLeftovers.Store(true)
	}
	return err
}

// Sweep removes the files that the journals of dead or failed passes list and no version
// names. A journal only gives candidates: it may be incomplete, or older than the table.
func (t *Table) Sweep(ctx context.Context) (removed int, err error) {
	var refusals error
	err = t.Store.Abandoned(ctx, func(made []store.Made) error {
		made, err := t.withJobFiles(ctx, made)
		if err != nil {
			return err
		}
		s := newSweep(t, made)
		err = s.run(ctx)
		removed += int(s.removed.Load())
		switch {
		case fault.IsRefusal(err): // a retry would fail too, so the journal is dropped
			refusals = errors.Join(refusals, fmt.Errorf("its files are left to Lance's cleanup: %w", err))
		case !errors.Is(err, ErrNoTable):
			return err
		}
		return nil
	})
	if errors.Is(err, errUndecided) { // sweep again after this pass, whose own commit may take the version in doubt
		t.hasLeftovers.Store(true)
	}
	if errors.Is(err, errHeld) || errors.Is(err, errUndecided) {
		err = nil
	}
	return removed, errors.Join(err, refusals)
}

// sweepable matches the names that a sweep may remove, whatever a journal says.
// The group that matches is the key by which a manifest would name the file.
var sweepable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:` +
		`data/([0-9a-f]{32}-lk)(?:\.lance|/[01]{32}\.blob)|` +
		`_indices/([0-9a-f-]{36})/\w[\w.-]*|` +
		`(_deletions/\d+-\d+-\d+\.bin)|` +
		`_transactions/(\d+-[0-9a-f-]{36}\.txn)|` +
		`_computed/([0-9a-f]{64})\.sig|` +
		`(?:_versions|_computed)/(` + regexp.QuoteMeta(store.StagingPrefix) + `\w+))$`)
})

// sweep is the work on one journal.
type sweep struct {
	table    *Table
	unnamed  map[string][]string // files by key, which no version read so far names
	since    uint64              // no earlier version can name any of them
	inFlight uint64              // the journal's owner may still have a commit of this version in flight
	read     map[uint64]bool
	hasGap   bool // cleanup has removed a version that may have named some
	removed  atomic.Int64
}

func newSweep(t *Table, made []store.Made) *sweep {
	s := &sweep{table: t, unnamed: map[string][]string{}, since: ^uint64(0), read: map[uint64]bool{}}
	for _, m := range made {
		if m.MayLand {
			s.inFlight = max(s.inFlight, versionClaimedBy(m.Name))
		}
		if groups := sweepable().FindStringSubmatch(m.Name); groups != nil {
			key := strings.Join(groups[1:], "")
			s.unnamed[key], s.since = append(s.unnamed[key], m.Name), min(s.since, m.Version)
		}
	}
	return s
}

// versionClaimedBy returns the version that a manifest or a transaction is for, or 0.
func versionClaimedBy(name string) uint64 {
	if file, ok := strings.CutPrefix(name, "_transactions/"); ok {
		digits, _, _ := strings.Cut(file, "-")
		read, _ := strconv.ParseUint(digits, 10, 64)
		return read + 1
	}
	version, _ := ManifestVersion(strings.TrimPrefix(name, VersionsDir+"/"))
	return version
}

func (s *sweep) files() []string { return slices.Concat(slices.Collect(maps.Values(s.unnamed))...) }

var (
	errHeld      = errors.New("the table is held")
	errUndecided = errors.New("a commit may still land")
)

func (s *sweep) run(ctx context.Context) error {
	if err := s.readVersions(ctx); err != nil || len(s.unnamed) == 0 {
		return err
	}
	// A signature file is named by its contents, so a commit in flight may be using
	// it. We wait briefly for the commit lock, but give up if `lancekeeper hold` has it.
	if slices.ContainsFunc(s.files(), func(name string) bool { return path.Ext(name) == ".sig" }) {
		brief, giveUp := context.WithCancel(ctx)
		defer giveUp()
		release, err := s.table.Store.Exclude(brief, giveUp)
		if errors.Is(err, context.Canceled) {
			return errHeld
		} else if err != nil {
			return err
		}
		defer release()
	}
	// Always list again: a listing can miss both a version that cleanup is removing and its successor.
	if err := s.readVersions(ctx); err != nil {
		return err
	}
	if s.hasGap {
		if err := s.refuseBranches(ctx); err != nil {
			return err
		}
	}
	return s.remove(ctx)
}

// readVersions reads the remaining versions, and keeps the files that they name from being removed.
func (s *sweep) readVersions(ctx context.Context) (err error) {
	// A newer version may take over this one's files just before cleanup removes it.
	for attempt := 0; attempt < 5 && len(s.unnamed) > 0; attempt++ {
		if err = s.readListedVersions(ctx); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func (s *sweep) readListedVersions(ctx context.Context) error {
	l, err := s.table.list(ctx, allVersions)
	if err != nil {
		return err
	}
	versions, scheme, head := l.versions, l.naming, l.head()
	if head < s.inFlight {
		return errUndecided
	}
	if head < s.since { // the table was replaced after the journal was written
		s.since = 0
	}
	first, _ := slices.BinarySearch(versions, s.since)
	later, _ := slices.BinarySearch(versions, s.since+1)
	s.hasGap = s.hasGap || uint64(len(versions)-later) != head-s.since
	for _, version := range slices.Backward(versions[first:]) {
		if s.read[version] || len(s.unnamed) == 0 {
			continue
		}
		snapshot, err := s.table.read(ctx, scheme, version)
		if err != nil {
			return err
		}
		s.keepFilesOf(snapshot)
		s.read[version] = true
	}
	return nil
}

func (s *sweep) keepFilesOf(snapshot *Snapshot) {
	delete(s.unnamed, snapshot.manifest.GetTransactionFile())
	for _, fragment := range snapshot.Fragments() {
		delete(s.unnamed, DeletionPath(fragment))
		for _, f := range fragment.GetFiles() {
			delete(s.unnamed, sidecarDir(path.Base(f.GetPath())))
		}
	}
	for _, segment := range snapshot.indices {
		delete(s.unnamed, SegmentID(segment))
	}
	for _, field := range snapshot.manifest.GetFields() {
		for _, value := range field.GetMetadata() {
			delete(s.unnamed, strings.TrimPrefix(string(value), "sidecar:"))
		}
	}
}

// refuseBranches fails if the table has branches or detached versions. They
// may have taken files over from a version that is gone.
func (s *sweep) refuseBranches(ctx context.Context) error {
	branches, err := s.table.Store.List(ctx, "tree")
	if err != nil {
		return err
	}
	manifests, err := s.table.Store.List(ctx, VersionsDir)
	isDetached := func(e store.Entry) bool { return strings.HasPrefix(e.Name, "d") && path.Ext(e.Name) == ".manifest" }
	if len(branches) > 0 || slices.ContainsFunc(manifests, isDetached) {
		return fault.Unsupportedf("a branch or a detached version may use them")
	}
	return err
}

func (s *sweep) remove(ctx context.Context) (err error) {
	folders := map[string]bool{} // of sidecars and segments
	files := s.files()
	for _, name := range files {
		if strings.Count(name, "/") == 2 {
			folders[path.Dir(name)] = true
		}
	}
	if err := store.Each(s.table.Store, len(files), func(i int) error {
		if there, _ := store.Exists(ctx, s.table.Store, files[i]); there {
			s.removed.Add(1)
		}
		return s.table.Store.Remove(ctx, files[i])
	}); err != nil {
		return err
	}
	for folder := range folders {
		// A folder stays if it holds a file that the journal does not name.
		if left, listErr := s.table.Store.List(ctx, folder); listErr != nil || len(left) == 0 {
			err = errors.Join(err, listErr, s.table.Store.Remove(ctx, folder))
		}
	}
	return err
}
