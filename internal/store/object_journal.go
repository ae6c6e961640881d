package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"lancekeeper/internal/wait"
)

// A journal in a bucket has the lines of a local one. It is put again as it grows, and
// goes on in a new part once it is long. There are no locks, so its name tells
// its owner:
//
//	_lancekeeper/<machine>-<process id>-<random>.<part>.journal
//
// Only that machine can tell a dead owner from one that is paused just before
// its commit. Others wait for foreignJournalAge.
const (
	journalPartBytes = 32 << 10
	// requestLifetime outlasts a request: S3 refuses one that was signed 15 minutes ago.
	requestLifetime = 30 * time.Minute

	transactionsDir = "_transactions"
)

// runningJournals holds the ids of this process's journals that have not ended.
var runningJournals sync.Map

func newJournalID() (id string, end func()) {
	id = fmt.Sprintf("%s-%d-%s", machineID(), os.Getpid(), rand.Text())
	runningJournals.Store(id, nil)
	return id, func() { runningJournals.Delete(id) }
}

func partName(id string, part int) string {
	return fmt.Sprintf("%s/%s.%d%s", journalDir, id, part, journalSuffix)
}

// isAbandoned reports whether a journal's owner is gone. age is the time since its last put.
func isAbandoned(id string, age time.Duration) bool {
	if _, running := runningJournals.Load(id); running {
		return false
	}
	if owner := strings.Split(id, "-"); len(owner) == 3 && owner[0] != "" && owner[0] == machineID() {
		if pid, _ := strconv.Atoi(owner[1]); pid == os.Getpid() || pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return true
		}
	}
	return age > foreignJournalAge
}

type objectJournal struct {
	store   *ObjectStore
	id      string
	version func() uint64

	mu           sync.Mutex
	unsaved      string
	noted        int  // lines
	hasLeftovers bool // a file could not be removed
	announced    bool // a transaction has been noted since the last manifest

	saving sync.Mutex
	saved  int    // lines
	parts  int    // that may exist
	text   string // of the last part, or empty if that takes no more
}

// Journal implements Store. It leaves out signature files, which another
// process may adopt at any time.
func (s *ObjectStore) Journal(version func() uint64) (end func(clean bool)) {
	id, releaseID := newJournalID()
	j := &objectJournal{store: s, id: id, version: version}
	s.journal.Store(j)
	return func(clean bool) {
		defer releaseID()
		s.journal.Store(nil)
		j.saving.Lock()
		defer j.saving.Unlock()
		if clean && !j.hasLeftovers {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			_ = Each(s, j.parts, func(i int) error { return s.Remove(ctx, partName(id, i)) }) // else a sweep does
		} else {
			s.swept.Store(nil)
		}
	}
}

// note returns once the name is in the bucket. A nil journal takes no notes.
func (j *objectJournal) note(ctx context.Context, name string) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	j.unsaved, j.noted = j.unsaved+fmt.Sprintf("%d %s\n", j.version(), name), j.noted+1
	j.announced = j.announced || strings.HasPrefix(name, transactionsDir+"/")
	line := j.noted
	j.mu.Unlock()
	return j.save(ctx, line)
}

// noteManifest makes sure that a sweep knows of a commit that may be on its way.
// If the journal already names its transaction file, that is enough.
func (j *objectJournal) noteManifest(ctx context.Context, name string) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	announced := j.announced
	j.announced = false
	j.mu.Unlock()
	if announced {
		return nil
	}
	return j.note(ctx, name)
}

// save puts all the lines so far, unless another call has already saved the given line.
func (j *objectJournal) save(ctx context.Context, line int) error {
	j.saving.Lock()
	defer j.saving.Unlock()
	if err := ctx.Err(); err != nil || j.saved >= line {
		return err
	}
	j.mu.Lock()
	lines, noted := j.unsaved, j.noted
	j.mu.Unlock()
	if j.text == "" {
		j.text, j.parts = journalHeader+bootID()+"\n", j.parts+1
	}
	ctx, cancel := wait.WithGrace(ctx, writeGrace)
	defer cancel()
	_, inDoubt, err := j.store.put(ctx, partName(j.id, j.parts-1), []byte(j.text+lines), false)
	if err == nil {
		j.mu.Lock()
		j.text, j.saved, j.unsaved = j.text+lines, noted, j.unsaved[len(lines):]
		j.mu.Unlock()
	}
	// A put that is still on its way must not replace a longer one.
	if inDoubt || len(j.text) > journalPartBytes {
		j.text = ""
	}
	return err
}

func (j *objectJournal) noteLeftover() {
	if j != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.hasLeftovers = true
	}
}

// Abandoned implements Store.
func (s *ObjectStore) Abandoned(ctx context.Context, cleanUp func([]Made) error) error {
	if s.skipsSweep.Swap(false) {
		return nil
	}
	s.swept.Store(nil)
	journals, err := s.listJournals(ctx)
	if err != nil {
		return err
	}
	var abandoned []string
	for id, parts := range journals {
		if isAbandoned(id, ageOf(parts)) {
			abandoned = append(abandoned, id)
		}
	}
	if abandoned == nil {
		s.swept.Store(new(time.Now()))
		return nil
	}
	// An owner may have begun another part between the listing and its end.
	if journals, err = s.listJournals(ctx); err != nil {
		return err
	}
	for _, id := range abandoned {
		if parts := journals[id]; parts != nil && isAbandoned(id, ageOf(parts)) {
			err = errors.Join(err, s.cleanJournal(ctx, parts, cleanUp))
		}
	}
	return err
}

// listJournals returns their parts by id.
func (s *ObjectStore) listJournals(ctx context.Context) (map[string][]Listed, error) {
	journals := map[string][]Listed{}
	return journals, s.Walk(ctx, journalDir, mostKeys, func(page []Listed, _ bool) bool {
		for _, part := range page {
			if id, _, _ := strings.Cut(part.Name, "."); !part.IsDir && strings.HasSuffix(part.Name, journalSuffix) {
				journals[id] = append(journals[id], part)
			}
		}
		return true
	})
}

func ageOf(parts []Listed) time.Duration {
	return time.Since(slices.MaxFunc(parts, func(a, b Listed) int { return a.modified.Compare(b.modified) }).modified)
}

func (s *ObjectStore) cleanJournal(ctx context.Context, parts []Listed, cleanUp func([]Made) error) error {
	var made []Made
	for _, part := range parts {
		text, err := ReadAll(ctx, s, journalDir+"/"+part.Name)
		if err != nil {
			return unlessGone(err) // another sweep has done it
		}
		_, lines, known := parseJournal(string(text))
		if !known {
			return nil
		}
		made = append(made, lines...)
	}
	isRecent := ageOf(parts) < requestLifetime
	for i := range made {
		made[i].MayLand = isRecent
	}
	if err := cleanUp(made); err != nil {
		return err
	}
	s.abortUploads(ctx, made)
	return Each(s, len(parts), func(i int) error { return s.Remove(ctx, journalDir+"/"+parts[i].Name) })
}

// abortUploads frees the parts of files that were never finished. It ignores errors,
// as the rights for it are optional and the bucket's lifecycle rule does the same.
func (s *ObjectStore) abortUploads(ctx context.Context, made []Made) {
	if len(made) == 0 {
		return
	}
	if s.bucket.listsUploadsByFolder {
		_ = s.abortUploadsUnder(ctx, s.prefix, made)
		return
	}
	// MinIO lists only those of an exact key.
	_ = Each(s, len(made), func(i int) error { return s.abortUploadsUnder(ctx, s.prefix+made[i].Name, made[i:i+1]) })
}

func (s *ObjectStore) abortUploadsUnder(ctx context.Context, prefix string, made []Made) error {
	var uploads map[string][]upload
	_, err := s.request(ctx, "listing the uploads in", ".", func(ctx context.Context) (err error) {
		uploads, err = s.bucket.api.listUploads(ctx, prefix)
		return err
	})
	for _, m := range made {
		for _, u := range uploads[s.prefix+m.Name] {
			s.abortUpload(ctx, m.Name, u)
		}
	}
	return unlessGone(err)
}
