package state

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/store"
)

// Aside holds the results of an atomic rollout until its switch. They are checkpoints
// that have moved into the table's folder, so they outlast the state folder too.
//
//	_lancekeeper/<hash of the salt>.rollout1/<random>.results
//
// A file has the bodies of its blocks, then their heads, and then the offset of the first
// head as a little-endian u64. So two reads find all of its keys, even on an object store.
type Aside struct {
	Checkpoints
	folder string
	loaded map[string]bool
}

const (
	asideParent = "_lancekeeper"
	asideSuffix = ".rollout1" // with the layout's version
	trailerSize = 8
)

// NewAside returns the results for a rollout's declaration, of which none is loaded yet.
func NewAside(next *computed.Declaration) *Aside {
	return &Aside{folder: asideParent + "/" + folderName(next) + asideSuffix, loaded: map[string]bool{}}
}

// Rows counts the results that are loaded. A row may have none, or several.
func (a *Aside) Rows() int64 { return int64(len(a.rows)) }

// Take moves a workspace's checkpoints into the table's folder, as one file.
func (a *Aside) Take(ctx context.Context, table store.Store, from Workspace) error {
	files := from.checkpointFiles()
	if files == nil {
		return nil
	}
	sink, err := table.Create(ctx, fmt.Sprintf("%s/%s.results", a.folder, rand.Text()))
	if err != nil {
		return err
	}
	defer sink.Abort()
	w := bufio.NewWriterSize(sink, 64<<10)
	var heads []byte
	var size int64
	for _, path := range files {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		for head, body := range blocksIn(path) {
			if _, err = io.CopyN(w, io.NewSectionReader(f, body, head.bodyLength()), head.bodyLength()); err != nil {
				break
			}
			heads, size = append(heads, head...), size+head.bodyLength()
		}
		if err = errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	_, _ = w.Write(binary.LittleEndian.AppendUint64(heads, uint64(size))) // Flush reports it
	if err = w.Flush(); err == nil {
		err = sink.Finish()
	}
	if err == nil {
		(&Checkpoints{files: files}).Remove()
	}
	return err
}

// Load reads the keys of the files that are new since the last call.
func (a *Aside) Load(ctx context.Context, table store.Store) error {
	a.table = table
	entries, err := table.List(ctx, a.folder)
	if err != nil {
		return err
	}
	defer a.sortFrom(len(a.rows))
	for _, e := range entries {
		if name := a.folder + "/" + e.Name; !a.loaded[name] {
			if err := a.loadFile(ctx, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// loadFile passes over a file that is unfinished, since it may be finished later.
func (a *Aside) loadFile(ctx context.Context, name string) error {
	f, err := a.table.Open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	trailer, end := make([]byte, trailerSize), f.Size()-trailerSize
	if end < 0 {
		return nil
	}
	if _, err := io.ReadFull(io.NewSectionReader(f, end, trailerSize), trailer); err != nil {
		return err
	}
	bodies := int64(binary.LittleEndian.Uint64(trailer))
	if bodies < 0 || bodies > end || end-bodies > store.MostWholeBytes {
		return nil
	}
	heads := make([]byte, end-bodies)
	if _, err := io.ReadFull(io.NewSectionReader(f, bodies, end-bodies), heads); err != nil {
		return err
	}
	for at, body := int64(0), int64(0); ; {
		head := readHead(bytes.NewReader(heads), at, int64(len(heads)))
		if head == nil || head.bodyLength() > bodies-body {
			return nil
		}
		a.add(head, storedBlock{file: name, isAside: true, offset: body})
		a.loaded[name], at, body = true, at+int64(len(head)), body+head.bodyLength()
	}
}

// LoadUntaken adds the checkpoints that another process is yet to move.
func (a *Aside) LoadUntaken(from Workspace) { a.load(from.checkpointFiles(), math.MaxInt) }

// RemoveAsides removes the results of all rollouts that are not under way. It asks for those
// after it has listed the folders, since a rollout is declared before its folder appears.
func RemoveAsides(ctx context.Context, table store.Store, underWay func() (computed.Columns, error)) error {
	entries, err := table.List(ctx, asideParent)
	folders := map[string]bool{}
	for _, e := range entries {
		if strings.HasSuffix(e.Name, asideSuffix) {
			folders[asideParent+"/"+e.Name] = true
		}
	}
	if err != nil || len(folders) == 0 {
		return err
	}
	columns, err := underWay()
	if err != nil {
		return err
	}
	for _, c := range columns {
		if c.Next != nil {
			delete(folders, NewAside(c.Next).folder)
		}
	}
	for folder := range folders {
		files, err := table.List(ctx, folder)
		if err == nil {
			err = store.Each(table, len(files), func(i int) error { return table.Remove(ctx, folder+"/"+files[i].Name) })
		}
		if err = errors.Join(err, table.Remove(ctx, folder)); err != nil {
			return err
		}
	}
	return nil
}
