package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"lancekeeper/internal/filelock"
)

// A journal names the files that one pass makes, each before it exists, so that
// another pass can find them if this one dies. Its owner keeps it locked, and
// the kernel lets go when the owner ends. It is never synced: a line that is
// lost only leaves a file to Lance's cleanup.
//
//	lancekeeper-journal 1 <the kernel's boot id>
//	<the newest version known at the time> <name>
//	...
const (
	journalDir    = "_lancekeeper"
	journalSuffix = ".journal"
	journalMagic  = "lancekeeper-journal "
	journalHeader = journalMagic + "1 "

	// foreignJournalAge is how long we leave a journal alone if we might not see its
	// owner's lock. Lance's cleanup gives unfinished writes the same time.
	foreignJournalAge = 7 * 24 * time.Hour
	// mostJournalBytes is room for millions of files.
	mostJournalBytes = 256 << 20
)

// Made is a line of a journal. No version up to Version names the file.
type Made struct {
	Name    string
	Version uint64
	// MayLand says that a put of the owner's may still be on its way.
	MayLand bool
}

type journal struct {
	version func() uint64

	mu           sync.Mutex
	file         *os.File // nil until the first note
	closed       bool     // takes no more notes
	hasLeftovers bool     // a file could not be removed
}

// Journal implements Store.
func (l *Local) Journal(version func() uint64) (end func(clean bool)) {
	j := &journal{version: version}
	l.journal.Store(j)
	return func(clean bool) {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.closed = true; j.file == nil {
			return
		}
		if clean && !j.hasLeftovers {
			_ = os.Remove(j.file.Name())
		}
		filelock.Close(j.file)
	}
}

// note ignores errors: without a journal, a kill only costs disk space for a while.
func (l *Local) note(name string) {
	j := l.journal.Load()
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return
	}
	line := fmt.Sprintf("%d %s\n", j.version(), name)
	var err error
	if j.file == nil {
		j.file, err = l.startJournal()
		line = journalHeader + bootID() + "\n" + line
	}
	if err == nil {
		_, err = j.file.WriteString(line)
	}
	j.closed = err != nil // the next line would run into a torn one
}

func (l *Local) startJournal() (*os.File, error) {
	for range 3 {
		f, err := l.openNew(journalDir + "/" + rand.Text() + journalSuffix)
		if err != nil {
			return nil, err
		}
		// Until the file is locked, another pass may remove it as abandoned.
		if !errors.Is(filelock.Try(f, filelock.Exclusive), filelock.ErrHeld) {
			if _, err := os.Lstat(f.Name()); err == nil {
				return f, nil
			}
		}
		_ = f.Close()
	}
	return nil, errors.New("new journals keep being removed")
}

// discard removes a file that was never finished, or leaves it to a later pass.
func (l *Local) discard(f *os.File) {
	err := unlessGone(os.Remove(f.Name()))
	if j := l.journal.Load(); j != nil && err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.hasLeftovers = true
	}
}

// Abandoned implements Store.
func (l *Local) Abandoned(ctx context.Context, cleanUp func([]Made) error) error {
	entries, err := l.List(ctx, journalDir)
	for _, e := range entries {
		if !e.IsDir && strings.HasSuffix(e.Name, journalSuffix) {
			err = errors.Join(err, l.cleanIfAbandoned(filepath.Join(l.root, journalDir, e.Name), cleanUp))
		} else if strings.HasSuffix(e.Name, scratchSuffix) {
			ClearScratch(filepath.Join(l.root, journalDir))
		}
	}
	return err
}

func (l *Local) cleanIfAbandoned(path string, cleanUp func([]Made) error) error {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil // it has just ended, or is not ours to read
	}
	defer filelock.Close(f)
	// The lock is shared, since NFS gives an exclusive lock only to a writer.
	lockErr := filelock.Try(f, filelock.Shared)
	if errors.Is(lockErr, filelock.ErrHeld) {
		return nil
	}
	// Check the name, as the owner may have removed the file since we opened it.
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return unlessGone(err)
	}
	data, err := io.ReadAll(io.LimitReader(f, mostJournalBytes))
	if err != nil {
		return err
	}
	boot, made, known := parseJournal(string(data))
	seesLock := lockErr == nil && (boot != "" && boot == bootID() || isOwnDisk(f))
	if !known || !seesLock && time.Since(info.ModTime()) < foreignJournalAge {
		return nil
	}
	if err := cleanUp(made); err != nil {
		return err
	}
	return unlessGone(os.Remove(path))
}

// parseJournal reads up to the first damaged line. known is false only for a later format.
func parseJournal(text string) (boot string, made []Made, known bool) {
	header, body, whole := strings.Cut(text, "\n")
	boot, ours := strings.CutPrefix(header, journalHeader)
	if !ours {
		return "", nil, !whole || !strings.HasPrefix(header, journalMagic)
	}
	for line := range strings.Lines(body) {
		line, whole := strings.CutSuffix(line, "\n")
		digits, name, _ := strings.Cut(line, " ")
		version, err := strconv.ParseUint(digits, 10, 64)
		if err != nil || !whole || !fs.ValidPath(name) {
			break
		}
		made = append(made, Made{Name: name, Version: version})
	}
	return boot, made, true
}
