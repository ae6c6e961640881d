package watcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// folderEvents keeps a set of folders under inotify, as far as that works.
type folderEvents struct {
	events <-chan fsnotify.Event
	errors <-chan error

	notify  notifier // nil if there is none, for the reason in `absent`
	absent  error
	watched map[string]fs.FileInfo
}

// notifier is the part of fsnotify.Watcher that we use.
type notifier interface {
	Add(path string) error
	Remove(path string) error
	WatchList() []string
	Close() error
}

var (
	errPollAlways = errors.New("the config says watch: poll")
	errWatchLimit = errors.New("the inotify watch limit is reached; raise fs.inotify.max_user_watches")
	errSameFolder = errors.New("a folder is reached by two paths")
)

func newFolderEvents(pollAlways bool) *folderEvents {
	if pollAlways {
		return &folderEvents{absent: errPollAlways}
	}
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return &folderEvents{absent: fmt.Errorf("%w; see fs.inotify.max_user_instances", err)}
	}
	return &folderEvents{events: notify.Events, errors: notify.Errors, notify: notify, watched: map[string]fs.FileInfo{}}
}

func (e *folderEvents) close() {
	if e.notify != nil {
		_ = e.notify.Close()
	}
}

// forgetAll makes the next watchOnly start each watch anew: after lost events,
// any of them may be on a folder that is gone.
func (e *folderEvents) forgetAll() {
	for folder := range e.watched {
		_ = e.notify.Remove(folder)
	}
	clear(e.watched)
}

// watchOnly watches exactly these folders. It returns those whose watch is new,
// and why the others that have none do not.
func (e *folderEvents) watchOnly(folders []string) (added map[string]bool, unwatched map[string]error) {
	added, unwatched = map[string]bool{}, map[string]error{}
	wanted := map[string]fs.FileInfo{}
	for _, folder := range folders {
		if e.notify == nil {
			unwatched[folder] = e.absent
		} else if info, err := os.Stat(folder); err == nil {
			wanted[folder] = info
		} else if !errors.Is(err, fs.ErrNotExist) {
			unwatched[folder] = err
		}
	}
	if e.notify == nil {
		return added, unwatched
	}

	// Old watches go first: a renamed folder can only have one. A folder made
	// anew may have its old inode number, but the kernel has ended that watch.
	active := e.active()
	for folder, was := range e.watched {
		if now := wanted[folder]; now == nil || !active[folder] || !os.SameFile(was, now) {
			_ = e.notify.Remove(folder)
			delete(e.watched, folder)
		}
	}
	for folder, info := range wanted {
		if e.watched[folder] != nil {
			continue
		}
		if err := e.add(folder); err == nil {
			e.watched[folder], added[folder] = info, true
		} else if !errors.Is(err, fs.ErrNotExist) {
			unwatched[folder] = err
		}
	}
	if len(added) > 0 {
		active = e.active()
	}
	for folder := range added {
		if !active[folder] {
			delete(e.watched, folder)
			delete(added, folder)
			if isFolder(folder) {
				unwatched[folder] = errSameFolder
			}
		}
	}
	return added, unwatched
}

func (e *folderEvents) add(folder string) error {
	if kind := networkFileSystem(folder); kind != "" {
		return fmt.Errorf("%s tells nothing of other machines' writes", kind)
	}
	err := e.notify.Add(folder)
	if errors.Is(err, syscall.ENOSPC) {
		return errWatchLimit
	}
	return err
}

func (e *folderEvents) active() map[string]bool {
	active := map[string]bool{}
	for _, folder := range e.notify.WatchList() {
		active[folder] = true
	}
	return active
}
