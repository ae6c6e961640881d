// Package lance reads and commits versions of a Lance table.
package lance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"lancekeeper/internal/store"
)

// VersionsDir holds a table's manifests.
const VersionsDir = "_versions"

// ErrNoTable means that a folder has no manifest: it is not a table, not yet
// one, or no longer.
var ErrNoTable = errors.New("not a Lance table: it has no manifest in " + VersionsDir)

// Table is a handle on one table. It is safe for concurrent use.
type Table struct {
	Store store.Store
	// ExternalPrefixes are the folders, besides its base paths, in which the
	// table's external blobs may be read.
	ExternalPrefixes []string

	// newest saves a pass from parsing the same manifest for each commit.
	newest atomic.Pointer[Snapshot]
	// resumed is the newest version that an earlier handle saw. It only saves decoding.
	resumed *Snapshot
	// readable is the last version that passed CheckReadable, or our own commit on top of it.
	readable atomic.Pointer[Snapshot]
	// confirmed is our last commit to an object store, if the listing after it showed no newer version.
	confirmed atomic.Pointer[confirmedCommit]
	// whole is the last listing that had all versions.
	whole atomic.Pointer[listing]
	// shardless is the last version of a table in an object store that is known to have no MemWAL folder.
	shardless atomic.Pointer[sighting]
	// hasLeftovers is set once a file of ours may exist that no version names.
	hasLeftovers atomic.Bool
	// fileTag ends the random part of the names of its data files. See Mailbox.
	fileTag []byte
}

// NewTable returns the table in s, without reading anything.
func NewTable(s store.Store) *Table { return &Table{Store: s} }

// Resume takes over what an earlier handle on the table has found. Call it before t is in use.
func (t *Table) Resume(earlier *Table) {
	t.resumed = earlier.lastSeen()
	if objects := t.Store.ObjectStore(); objects != nil {
		objects.Resume(earlier.Store.ObjectStore())
		t.shardless.Store(earlier.shardless.Load())
	} else {
		t.whole.Store(earlier.whole.Load())
	}
}

func (t *Table) lastSeen() *Snapshot { return cmp.Or(t.newest.Load(), t.resumed) }

// naming is one of Lance's two schemes for manifest names. A table that mixes
// them does not open.
type naming int

const (
	descending naming = iota // 2^64-1-version in 20 digits, so the newest lists first
	ascending                // the version itself
)

func (n naming) manifestPath(version uint64) string {
	if n == ascending {
		return fmt.Sprintf("%s/%d.manifest", VersionsDir, version)
	}
	return fmt.Sprintf("%s/%020d.manifest", VersionsDir, math.MaxUint64-version)
}

func parseManifestName(name string) (version uint64, n naming, ok bool) {
	digits, ok := strings.CutSuffix(name, ".manifest")
	number, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case !ok || err != nil:
		return 0, 0, false
	case len(digits) == 20:
		return math.MaxUint64 - number, descending, true
	default:
		return number, ascending, true
	}
}

// ManifestVersion returns the version that a file in VersionsDir stands for.
// Staging files, the hint and detached manifests stand for none.
func ManifestVersion(name string) (version uint64, ok bool) {
	version, _, ok = parseManifestName(name)
	return version, ok
}

// Versions returns the numbers of the versions that still exist, oldest first.
func (t *Table) Versions(ctx context.Context) ([]uint64, error) {
	l, err := t.list(ctx, allVersions)
	return l.versions, err
}

// Earlier returns a version from before s.
func (t *Table) Earlier(ctx context.Context, s *Snapshot, version uint64) (*Snapshot, error) {
	return t.read(ctx, s.naming, version)
}

// HeadVersion returns the newest version number, at the cost of one listing.
func (t *Table) HeadVersion(ctx context.Context) (uint64, error) {
	l, err := t.list(ctx, onlyHead)
	if err != nil {
		return 0, err
	}
	return l.head(), nil
}

type confirmedCommit struct {
	head *Snapshot
	time time.Time
}

// Head returns the newest version.
func (t *Table) Head(ctx context.Context) (*Snapshot, error) {
	// The listing after our last commit is recent enough to reuse.
	if last := t.confirmed.Swap(nil); last != nil && time.Since(last.time) < 20*time.Millisecond {
		return last.head, ctx.Err()
	}
	for attempt := 1; ; attempt++ {
		l, err := t.list(ctx, onlyHead)
		if err != nil {
			return nil, err
		}
		head, err := t.readTagged(ctx, l.naming, l.head(), l.headTag)
		// A commit and a cleanup can both fit between the listing and the read.
		if errors.Is(err, fs.ErrNotExist) && attempt < 5 {
			continue
		}
		if err == nil {
			t.newest.Store(head)
		}
		return head, err
	}
}

// longHistory is the number of versions from which a local listing costs more than finding that none is needed.
const longHistory = 64

// HeadToPlan is Head for a caller that commits nothing on it, at a cost that does not grow with the
// versions. It takes the hinted version if that has no successor, and no cleanup can have left a gap.
func (t *Table) HeadToPlan(ctx context.Context) (*Snapshot, error) {
	l := t.whole.Load()
	if l == nil || len(l.versions) < longHistory || t.Store.ObjectStore() != nil {
		return t.Head(ctx)
	}
	if hinted, _ := t.HintedVersion(ctx); hinted >= l.head() && t.endsAt(ctx, l, hinted) {
		if head, err := t.read(ctx, l.naming, hinted); err == nil {
			t.newest.Store(head)
			return head, nil
		}
	}
	return t.Head(ctx)
}

// endsAt relies on cleanup removing the oldest versions, apart from those of tags and branches.
func (t *Table) endsAt(ctx context.Context, earlier *listing, version uint64) bool {
	if moved, err := store.Exists(ctx, t.Store, earlier.naming.manifestPath(version+1)); moved || err != nil {
		return false
	}
	hasOldest, _ := store.Exists(ctx, t.Store, earlier.naming.manifestPath(earlier.versions[0]))
	refs, err := t.Store.List(ctx, "_refs")
	return hasOldest && err == nil && len(refs) == 0
}

func (t *Table) read(ctx context.Context, scheme naming, version uint64) (*Snapshot, error) {
	return t.readTagged(ctx, scheme, version, "")
}

func (t *Table) readTagged(ctx context.Context, scheme naming, version uint64, tag string) (_ *Snapshot, err error) {
	name := scheme.manifestPath(version)
	var data []byte
	if tag != "" {
		data, err = t.Store.ObjectStore().ReadTagged(ctx, name, tag)
	} else {
		data, err = store.ReadAll(ctx, t.Store, name)
	}
	if err != nil {
		return nil, err
	}
	// Equal numbers are not enough: a table made anew counts from 1 again.
	known := t.lastSeen()
	if known != nil && known.Version() == version && known.naming == scheme && known.isEncodedAs(data) {
		return known, nil
	}
	s, err := decodeSnapshot(data, scheme, version, known)
	if err != nil {
		return nil, fmt.Errorf("manifest %s: %w", name, err)
	}
	return s, nil
}
