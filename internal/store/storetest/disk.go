package storetest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Image is the contents of a folder, by slash-separated name. The name of a
// folder in it ends with a slash.
type Image map[string]string

// Capture returns what a folder holds now, which is what a kill would leave.
func Capture(root string) Image {
	image := Image{}
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() && name != "." {
			image[name+"/"] = ""
		} else if data, err := os.ReadFile(filepath.Join(root, name)); err == nil {
			image[name] = string(data)
		}
		return nil
	})
	return image
}

// Restore makes a folder hold exactly the image.
func (image Image) Restore(root string) error {
	now, err := Capture(root), os.MkdirAll(root, 0o755)
	for name, data := range now {
		if wanted, ok := image[name]; !ok || wanted != data {
			err = errors.Join(err, os.RemoveAll(filepath.Join(root, name)))
			delete(now, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(image)) {
		if _, there := now[name]; there {
			continue
		}
		// An image of a bucket has no folders.
		if err = errors.Join(err, os.MkdirAll(filepath.Join(root, path.Dir(name)), 0o755)); !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(filepath.Join(root, name), []byte(image[name]), 0o644))
		}
	}
	return err
}

// Disk knows what a power loss would leave of a real folder, by the rules of
// POSIX: syncing a file keeps its bytes but not its name, and syncing a folder
// keeps its names but not what they lead to.
type Disk struct {
	root string

	mu      sync.Mutex
	bytes   map[uint64]string           // by inode
	folders map[uint64]map[string]inode // by inode
	pinned  map[uint64]*os.File         // kept open, so that no number is used twice
}

type inode struct {
	number uint64
	isDir  bool
}

// NewDisk takes all that root holds now as durable. The caller closes it.
func NewDisk(root string) (*Disk, error) {
	d := &Disk{root: root, bytes: map[uint64]string{}, folders: map[uint64]map[string]inode{}, pinned: map[uint64]*os.File{}}
	return d, filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, d.sync(name))
	})
}

// Close lets go of the files.
func (d *Disk) Close() {
	for _, f := range d.pinned {
		_ = f.Close()
	}
}

// Sync is for Local.Sync.
func (d *Disk) Sync(f *os.File) error { return d.sync(f.Name()) }

func (d *Disk) sync(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, err := d.pin(name)
	if err != nil {
		return err
	}
	if at.isDir {
		d.folders[at.number] = d.entries(name)
		return nil
	}
	data, err := os.ReadFile(name)
	d.bytes[at.number] = string(data)
	return err
}

func (d *Disk) pin(name string) (inode, error) {
	f, err := os.Open(name)
	if err != nil {
		return inode{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return inode{}, errors.Join(err, f.Close())
	}
	at := inode{info.Sys().(*syscall.Stat_t).Ino, info.IsDir()}
	if d.pinned[at.number] != nil {
		return at, f.Close()
	}
	d.pinned[at.number] = f
	return at, nil
}

func (d *Disk) entries(folder string) map[string]inode {
	entries := map[string]inode{}
	found, _ := os.ReadDir(folder)
	for _, e := range found {
		if at, err := d.pin(filepath.Join(folder, e.Name())); err == nil {
			entries[e.Name()] = at
		}
	}
	return entries
}

// AfterPowerLoss returns what was synced. The kernel may also write any folder
// early: those for which early is true have the names that they have now.
func (d *Disk) AfterPowerLoss(early func(folder string) bool) Image {
	d.mu.Lock()
	defer d.mu.Unlock()
	image := Image{}
	var visit func(folder string, at inode)
	visit = func(folder string, at inode) {
		entries := d.folders[at.number]
		if early(folder) {
			entries = d.entries(filepath.Join(d.root, folder))
		}
		for name, at := range entries {
			if name = path.Join(folder, name); at.isDir {
				image[name+"/"] = ""
				visit(name, at)
			} else {
				image[name] = d.bytes[at.number]
			}
		}
	}
	root, _ := d.pin(d.root)
	visit(".", root)
	return image
}
