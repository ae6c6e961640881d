package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// A journal on S3 has the lines of a local one. It is put again as it grows, and
// goes on in a new part once it is long. There are no locks, so its name tells
// its owner:
//
//	_lancekeeper/<machine>-<process id>-<random>.<part>.journal
//
// Only that machine can tell a dead owner from one that is paused just before
// its commit. Others wait for strangerPatience.
const (
	journalPartBytes = 32 << 10
	// doubtTime outlasts a request: S3 refuses one that was signed 15 minutes ago.
	doubtTime = 30 * time.Minute

	transactionsDir = "_transactions"
)

// runningJournals holds the stems of this process's journals that have not ended.
var runningJournals sync.Map

func beginStem() (stem string, end func()) {
	stem = fmt.Sprintf("%s-%d-%s", machineID(), os.Getpid(), rand.Text())
	runningJournals.Store(stem, nil)
	return stem, func() { runningJournals.Delete(stem) }
}

func partName(stem string, part int) string {
	return fmt.Sprintf("%s/%s.%d%s", journalDir, stem, part, journalSuffix)
}

// isAbandoned takes the time since the journal was last put.
func isAbandoned(stem string, age time.Duration) bool {
	if _, running := runningJournals.Load(stem); running {
		return false
	}
	if owner := strings.Split(stem, "-"); len(owner) == 3 && owner[0] != "" && owner[0] == machineID() {
		if pid, _ := strconv.Atoi(owner[1]); pid == os.Getpid() || pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return true
		}
	}
	return age > strangerPatience
}

type s3Journal struct {
	store   *S3
	stem    string
	version func() uint64

	mu        sync.Mutex
	unsaved   string
	noted     int  // lines
	hasStrays bool // a file could not be removed
	announced bool // a transaction has been noted since the last manifest

	saving sync.Mutex
	saved  int    // lines
	parts  int    // that may exist
	text   string // of the last part, or empty if that takes no more
}

// Journal implements Store. It leaves out signature files, which another
// process may adopt at any time.
func (s *S3) Journal(version func() uint64) (end func(tidy bool)) {
	stem, endStem := beginStem()
	j := &s3Journal{store: s, stem: stem, version: version}
	s.journal.Store(j)
	return func(tidy bool) {
		defer endStem()
		s.journal.Store(nil)
		j.saving.Lock()
		defer j.saving.Unlock()
		if tidy && !j.hasStrays {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			_ = Each(s, j.parts, func(i int) error { return s.Remove(ctx, partName(stem, i)) }) // else a sweep does
		}
	}
}

// note returns once the name is in the bucket. A nil journal takes no notes.
func (j *s3Journal) note(ctx context.Context, name string) error {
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
// The name of its transaction tells that just as well.
func (j *s3Journal) noteManifest(ctx context.Context, name string) error {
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

// save puts all the lines so far, unless another call has taken this one along.
func (j *s3Journal) save(ctx context.Context, line int) error {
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
	ctx, cancel := lingering(ctx) // so that its removal comes after it
	defer cancel()
	_, inDoubt, err := j.store.put(ctx, partName(j.stem, j.parts-1), []byte(j.text+lines), nil)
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

func (j *s3Journal) stray() {
	if j != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.hasStrays = true
	}
}

// Abandoned implements Store.
func (s *S3) Abandoned(ctx context.Context, settle func([]Made) error) error {
	journals, err := s.listJournals(ctx)
	if err != nil {
		return err
	}
	var abandoned []string
	for stem, parts := range journals {
		if isAbandoned(stem, ageOf(parts)) {
			abandoned = append(abandoned, stem)
		}
	}
	if abandoned == nil {
		return nil
	}
	// An owner may have begun another part between the listing and its end.
	if journals, err = s.listJournals(ctx); err != nil {
		return err
	}
	for _, stem := range abandoned {
		if parts := journals[stem]; parts != nil && isAbandoned(stem, ageOf(parts)) {
			err = errors.Join(err, s.settleJournal(ctx, parts, settle))
		}
	}
	return err
}

// listJournals returns their parts by stem.
func (s *S3) listJournals(ctx context.Context) (map[string][]Listed, error) {
	journals := map[string][]Listed{}
	return journals, s.Walk(ctx, journalDir, mostKeys, func(page []Listed) bool {
		for _, part := range page {
			if stem, _, _ := strings.Cut(part.Name, "."); !part.IsDir && strings.HasSuffix(part.Name, journalSuffix) {
				journals[stem] = append(journals[stem], part)
			}
		}
		return true
	})
}

func ageOf(parts []Listed) time.Duration {
	return time.Since(slices.MaxFunc(parts, func(a, b Listed) int { return a.modified.Compare(b.modified) }).modified)
}

func (s *S3) settleJournal(ctx context.Context, parts []Listed, settle func([]Made) error) error {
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
	isRecent := ageOf(parts) < doubtTime
	for i := range made {
		made[i].MayLand = isRecent
	}
	if err := settle(made); err != nil {
		return err
	}
	s.abortUploads(ctx, made)
	return Each(s, len(parts), func(i int) error { return s.Remove(ctx, journalDir+"/"+parts[i].Name) })
}

// abortUploads frees the parts of files that were never finished. That takes
// rights that we can do without: the bucket's lifecycle rule does it too.
func (s *S3) abortUploads(ctx context.Context, made []Made) {
	if len(made) == 0 {
		return
	}
	if isDirectoryBucket(s.bucketName) { // which lists only those of a folder
		_ = s.abortUploadsUnder(ctx, s.prefix, made)
		return
	}
	// MinIO lists only those of an exact key.
	_ = Each(s, len(made), func(i int) error { return s.abortUploadsUnder(ctx, s.prefix+made[i].Name, made[i:i+1]) })
}

func (s *S3) abortUploadsUnder(ctx context.Context, prefix string, made []Made) error {
	_, err := s.request(ctx, "listing the uploads in", ".", func(ctx context.Context, option func(*s3.Options)) error {
		out, err := s.service.client.ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{Bucket: &s.bucketName, Prefix: &prefix}, option)
		if err != nil {
			return err
		}
		for _, upload := range out.Uploads {
			name := strings.TrimPrefix(aws.ToString(upload.Key), s.prefix)
			if fs.ValidPath(name) && slices.ContainsFunc(made, func(m Made) bool { return m.Name == name }) {
				s.abortUpload(ctx, name, upload.UploadId)
			}
		}
		return nil
	})
	return unlessGone(err)
}
