package lance

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/store"
)

// listing is the newest of a table's versions. Only a listing tells the head:
// cleanup leaves gaps, and the hint file may be stale.
type listing struct {
	versions []uint64 // oldest first, and never empty
	naming   naming
	headTag  string // in an object store
	skipped  int    // older versions that it is known to leave out
}

func (l listing) head() uint64 { return l.versions[len(l.versions)-1] }

// Arguments of list.
const (
	allVersions = 0
	onlyHead    = math.MaxUint64
)

// The sizes of a short and of the longest page of an object store's listing.
const (
	shortPage = 8
	fullPage  = 1000
)

// list returns at least the head, and all versions from the given one on.
func (t *Table) list(ctx context.Context, from uint64) (listing, error) {
	var expected naming
	if known := t.lastSeen(); known != nil {
		expected = known.naming
	}
	return t.listExpecting(ctx, from, expected)
}

func (t *Table) listExpecting(ctx context.Context, from uint64, expected naming) (l listing, err error) {
	var head uint64
	mixed, newestFirst, isWhole := false, true, true
	add := func(name, tag string) {
		version, n, ok := parseManifestName(name)
		if !ok {
			return
		}
		if len(l.versions) > 0 {
			mixed, newestFirst = mixed || n != l.naming, newestFirst && version < l.versions[len(l.versions)-1]
		}
		if l.versions, l.naming = append(l.versions, version), n; version >= head {
			head, l.headTag = version, tag
		}
	}
	if names, total := t.manifestEnds(from); names != nil {
		for _, name := range names {
			add(name, "")
		}
		l.skipped, err = total-len(names), ctx.Err()
	} else if objects := t.Store.ObjectStore(); objects == nil {
		var entries []store.Entry
		entries, err = t.Store.List(ctx, VersionsDir)
		for _, e := range entries {
			add(e.Name, "")
		}
	} else {
		pageSize := int32(fullPage)
		if from != allVersions && expected == descending && objects.IsOrdered() {
			pageSize = shortPage
		}
		err = objects.Walk(ctx, VersionsDir, pageSize, func(page []store.Listed, isLast bool) (more bool) {
			for _, e := range page {
				add(e.Name, e.Tag)
			}
			more = !objects.IsOrdered() || !newestFirst || l.naming != descending || l.versions == nil || l.versions[len(l.versions)-1] > from
			isWhole = isLast // a short page need not be, as among the delete markers of a versioned bucket
			return more
		})
	}
	switch {
	case err != nil:
		return l, err
	case mixed:
		return l, fault.Corruptf("%s mixes both manifest naming schemes", VersionsDir)
	case l.versions == nil:
		return l, ErrNoTable
	}
	if slices.Sort(l.versions); isWhole {
		t.whole.Store(&l)
	}
	return l, nil
}

// manifestEnds returns the newest and the oldest manifests, if those include all versions from the given one on.
func (t *Table) manifestEnds(from uint64) (names []string, total int) {
	const n = 16
	if from == allVersions {
		return nil, 0
	}
	if names, total = t.Store.ManifestEnds(n); names == nil {
		return nil, 0
	}
	// Which end is the newest depends on the naming. Of the two inner names, it has the higher version.
	a, _, okA := parseManifestName(names[n-1])
	b, _, okB := parseManifestName(names[n])
	if !okA || !okB || max(a, b) > from {
		return nil, 0
	}
	return names, total
}

// CountVersions returns how many versions are left and how many cleanup has removed, if a listing
// through t has shown them all. It costs nothing, and is only a hint: a store may cut a page short.
func (t *Table) CountVersions() (left, removed uint64, ok bool) {
	l := t.whole.Load()
	if l == nil {
		return 0, 0, false
	}
	left = uint64(len(l.versions) + l.skipped)
	return left, max(l.head(), left) - left, true
}

// PollState is what the last poll has seen of a table in an object store.
type PollState struct {
	version uint64
	tag     string // tells a table that was made anew and has reached the same version
	naming  naming
	// guesses counts the coming polls that may do without a listing.
	guesses int
}

// pollsPerListing bounds how long a poll misses a gap that cleanup has left above a tagged version.
const pollsPerListing = 60

// Poll reports whether the table has changed since p, and updates p. A listing costs a dozen times
// as much as looking for a file. So an idle table is only asked whether it has its next version,
// and still has its last. So is a busy one, if finding its head means paging through all versions.
func (t *Table) Poll(ctx context.Context, p *PollState) (moved bool, err error) {
	if p.guesses > 0 && t.isStillAt(ctx, p) {
		p.guesses--
		return false, nil
	}
	l, err := t.listExpecting(ctx, onlyHead, p.naming)
	if err != nil {
		return false, err
	}
	moved = l.head() != p.version || l.headTag != p.tag
	*p = PollState{version: l.head(), tag: l.headTag, naming: l.naming}
	if !moved && l.headTag != "" || len(l.versions) >= fullPage-shortPage {
		p.guesses = pollsPerListing - 1
	}
	return moved, nil
}

// isStillAt asks in this order, since a cleanup that has removed the next version has removed the last one too.
func (t *Table) isStillAt(ctx context.Context, p *PollState) bool {
	if _, err := store.TagOf(ctx, t.Store, p.naming.manifestPath(p.version+1)); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	tag, err := store.TagOf(ctx, t.Store, p.naming.manifestPath(p.version))
	return err == nil && tag == p.tag
}
