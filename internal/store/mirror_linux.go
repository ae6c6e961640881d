package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A commit lists a table's versions several times, so its cost would grow with their number.
// A mirror keeps the names of a busy table's manifests in memory instead. It is as exact as
// a listing: the kernel queues an inotify event before the call that caused it returns, and we
// empty the queue before each use. After any doubt, such as an overflow, the mirror is dropped.
const (
	mostMirrors = 16 // each takes one of the user's few inotify instances
	mirrorIdle  = time.Minute
)

var mirrors = struct {
	sync.Mutex
	byPath map[string]*mirror
}{byPath: map[string]*mirror{}}

type mirror struct {
	path   string
	folder fs.FileInfo
	events int      // a descriptor
	names  []string // by manifestOrder
	expiry *time.Timer
}

func isManifest(name string) bool {
	return strings.HasSuffix(name, ".manifest") && name[0] >= '0' && name[0] <= '9'
}

func manifestOrder(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// startMirror does nothing where events may not tell of all changes.
func startMirror(path string) {
	mirrors.Lock()
	defer mirrors.Unlock()
	if mirrors.byPath[path] != nil || len(mirrors.byPath) >= mostMirrors {
		return
	}
	folder, err := os.Open(path)
	if err != nil {
		return
	}
	defer folder.Close()
	if !isOwnDisk(folder) {
		return
	}
	m := &mirror{path: path}
	if m.events, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
		return
	}
	// The watch comes first, and is on the very folder that we then read.
	const changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	var failed [3]error
	_, failed[0] = unix.InotifyAddWatch(m.events, fmt.Sprint("/proc/self/fd/", folder.Fd()), changes)
	m.folder, failed[1] = folder.Stat()
	m.names, failed[2] = folder.Readdirnames(-1)
	if errors.Join(failed[:]...) != nil {
		_ = unix.Close(m.events)
		return
	}
	m.names = slices.DeleteFunc(m.names, func(name string) bool { return !isManifest(name) })
	slices.SortFunc(m.names, manifestOrder)
	m.names = slices.Compact(m.names)
	m.expiry = time.AfterFunc(mirrorIdle, func() {
		mirrors.Lock()
		defer mirrors.Unlock()
		m.drop()
	})
	mirrors.byPath[path] = m
}

func (m *mirror) drop() {
	if mirrors.byPath[m.path] == m {
		delete(mirrors.byPath, m.path)
		m.expiry.Stop()
		_ = unix.Close(m.events)
	}
}

// catchUp reports false if the mirror can no longer be trusted.
func (m *mirror) catchUp() bool {
	var buffer [4096]byte
	for {
		n, err := unix.Read(m.events, buffer[:])
		if err != nil {
			now, statErr := os.Stat(m.path)
			return errors.Is(err, unix.EAGAIN) && statErr == nil && os.SameFile(now, m.folder)
		}
		// An event is four u32 (watch, mask, cookie, length) and a padded name.
		for events := buffer[:n]; len(events) > 0; {
			mask, end := binary.NativeEndian.Uint32(events[4:]), unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:])
			name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
			events = events[end:]
			at, found := slices.BinarySearchFunc(m.names, name, manifestOrder)
			switch isAdded := mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0; {
			case name == "": // an overflow, or the folder is gone
				return false
			case isAdded && !found && isManifest(name):
				m.names = slices.Insert(m.names, at, name)
			case !isAdded && found:
				m.names = slices.Delete(m.names, at, at+1)
			}
		}
	}
}

func mirroredEnds(path string, n int) (ends []string, total int) {
	mirrors.Lock()
	defer mirrors.Unlock()
	m := mirrors.byPath[path]
	if m == nil {
		return nil, 0
	}
	if !m.catchUp() || len(m.names) < 2*n {
		m.drop()
		return nil, 0
	}
	m.expiry.Reset(mirrorIdle)
	return slices.Concat(m.names[:n], m.names[len(m.names)-n:]), len(m.names)
}
