package state

import (
	"crypto/sha256"
	"slices"
	"sync"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
)

// Memo keeps what one plan has found out about fragments for the next. Versions share their
// unchanged fragments, so a plan hashes and looks up only those that a commit has changed or moved.
type Memo struct {
	// Workers is how many cores the first plan of a large table may use.
	Workers int
	columns map[int32]*ColumnMemo
}

// ColumnMemo is a column's part. Its methods take the position of a fragment.
type ColumnMemo struct {
	column    *computed.Column
	upstream  []*ColumnMemo
	url       string
	key       [sha256.Size]byte // of all that the hashes depend on, besides the fragment
	fragments []fragmentMemo
	unseen    int // of them, at the last Recall
}

// fragmentMemo is filled in as it is asked for.
type fragmentMemo struct {
	fragment  *pb.Fragment
	digest    computed.InputDigest
	signature uint64
	// The cache has had a valid, plain entry with these fields.
	hasEntry, followed, empty bool
	version                   uint64
	deletions                 string
}

// Recall returns the parts of a version's columns that are not blocked, and forgets all
// others. They are valid until the next call. url is the table's, as its signatures spell it.
func (m *Memo) Recall(columns computed.Columns, s *lance.Snapshot, url string) map[*computed.Column]*ColumnMemo {
	all, last := map[*computed.Column]*ColumnMemo{}, m.columns
	m.columns = map[int32]*ColumnMemo{}
	var recall func(c *computed.Column) *ColumnMemo
	recall = func(c *computed.Column) *ColumnMemo {
		if all[c] != nil {
			return all[c]
		}
		part, text := &ColumnMemo{column: c, url: url}, c.HashedText(url)
		for _, upstream := range c.Upstream {
			part.upstream = append(part.upstream, recall(upstream))
			text = append(text, all[upstream].key[:]...)
		}
		if part.key = sha256.Sum256(text); last[c.Field.ID] != nil && last[c.Field.ID].key == part.key {
			part.fragments = last[c.Field.ID].fragments
		}
		part.follow(s.Fragments())
		all[c], m.columns[c.Field.ID] = part, part
		return part
	}
	for _, c := range columns {
		if c.Blocked == nil {
			recall(c)
		}
	}
	return all
}

func (m *ColumnMemo) follow(fragments []*pb.Fragment) {
	kept := min(len(m.fragments), len(fragments))
	clear(m.fragments[kept:])
	m.fragments = slices.Grow(m.fragments[:kept], len(fragments)-kept)[:len(fragments)]
	for at, f := range fragments {
		if m.fragments[at].fragment != f {
			m.fragments[at], m.unseen = fragmentMemo{fragment: f}, m.unseen+1
		}
	}
}

// Prefetch asks for the column's entries and signatures on several cores, if many fragments are new.
func (m *ColumnMemo) Prefetch(cache *Cache, workers int, signatures bool) {
	const leastEach = 1000
	if workers = min(workers, m.unseen/leastEach); workers < 2 {
		return
	}
	var all sync.WaitGroup
	defer all.Wait()
	for i := range workers {
		all.Go(func() {
			for at := i * len(m.fragments) / workers; at < (i+1)*len(m.fragments)/workers; at++ {
				if _, isValid := m.Entry(cache, at); isValid && signatures {
					m.Signature(at)
				}
			}
		})
	}
}

// Digest is the column's input digest.
func (m *ColumnMemo) Digest(at int) computed.InputDigest {
	known := &m.fragments[at]
	if known.digest == "" {
		known.digest = m.column.Digest(known.fragment, func(i int) computed.InputDigest { return m.upstream[i].Digest(at) })
	}
	return known.digest
}

// Signature is the one that LanceDB would give the column.
func (m *ColumnMemo) Signature(at int) uint64 {
	known := &m.fragments[at]
	if known.signature == 0 {
		known.signature = m.column.Signature(m.url, known.fragment)
	}
	return known.signature
}

// Entry returns the cache's entry, and whether it is still valid. A plain one is remembered
// until Forget, since it stays true of the fragment whatever happens to the cache.
func (m *ColumnMemo) Entry(cache *Cache, at int) (_ Entry, isValid bool) {
	known := &m.fragments[at]
	if known.hasEntry {
		return Entry{Basis: known.digest, Version: known.version, Deletions: known.deletions, Followed: known.followed, Empty: known.empty}, true
	}
	e, ok := cache.Entries[Key{m.column.Field.ID, known.fragment.GetId()}]
	isValid = ok && e.Basis == m.Digest(at) && e.HoldsWith(lance.DeletionPath(known.fragment))
	if isValid && e.IsPlain() {
		known.hasEntry, known.version, known.deletions, known.followed, known.empty = true, e.Version, e.Deletions, e.Followed, e.Empty
	}
	return e, isValid
}

// Forget is for a fragment that is to be checked, and so gets a new entry.
func (m *ColumnMemo) Forget(at int) { m.fragments[at].hasEntry = false }
