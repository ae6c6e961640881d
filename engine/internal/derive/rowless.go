package derive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"lancekeeper/internal/store"
)

// A call that fails or returns no rows leaves nothing in the table's data. So that nobody
// pays for it again, a file of records in this folder notes it. Lance ignores the folder.
// A commit adds one file, and merges files of about the same size.
const rowlessDir = "_derived"

// rowlessFile is named after the serial of the commit that it was written for.
type rowlessFile struct {
	Name    string `json:"name"`
	Records int64  `json:"records"`
}

func (f rowlessFile) path() string { return rowlessDir + "/" + path.Base(f.Name) }

// readRowless passes over a file that is gone, as after a restore, or damaged. Its calls are then made again.
func (c *comparison) readRowless(ctx context.Context, f rowlessFile, with func(store.File) error) error {
	file, err := c.pass.Table.Store.Open(ctx, f.path())
	if err == nil {
		defer file.Close()
		err = with(file)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) {
		return nil
	}
	return err
}

func (c *comparison) findRowless(ctx context.Context, keys []uint64, visit func(at int, r record)) error {
	for _, f := range c.derived.progress.Rowless {
		if err := c.readRowless(ctx, f, func(file store.File) error { return findRecords(file, f.Records, keys, visit) }); err != nil {
			return err
		}
	}
	return nil
}

func newer(a, b record) record {
	if a.address > b.address {
		return a
	}
	return b
}

// writeRowless returns the files for the commit with this serial. The last one is new.
func (c *comparison) writeRowless(ctx context.Context, files []rowlessFile, added []record, serial uint64) ([]rowlessFile, error) {
	records := c.newSorter()
	defer records.spilled.Close()
	for _, r := range added {
		// A commit may forget a key's old result and note a new one.
		if r.address = 2 * serial; r.kind != forgotten {
			r.address++
		}
		if err := records.addByKey(r); err != nil {
			return nil, err
		}
	}
	for total := int64(len(added)); len(files) > 0 && files[len(files)-1].Records <= 2*total; files = files[:len(files)-1] {
		f := files[len(files)-1]
		if err := c.readRowless(ctx, f, func(file store.File) error { return readRecords(file, 0, f.Records, records.addByKey) }); err != nil {
			return nil, err
		}
		total += f.Records
	}
	f := rowlessFile{Name: fmt.Sprintf("%d-%s.rowless", serial, rand.Text())}
	w, err := c.pass.Table.Store.Create(ctx, f.path())
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	f.Records, err = records.writeTo(w, func(ofKey []record) []record {
		for _, r := range ofKey {
			ofKey[0] = newer(ofKey[0], r)
		}
		if ofKey[0].kind == forgotten && len(files) == 0 {
			return nil
		}
		return ofKey[:1]
	})
	if err != nil || f.Records == 0 {
		return files, err
	}
	return append(slices.Clip(files), f), w.Finish()
}

// removeOldRowless follows a commit. No later commit can name a file with this serial or a lower one, unless this one does.
func (c *comparison) removeOldRowless(ctx context.Context, committed progress) {
	entries, err := c.pass.Table.Store.List(ctx, rowlessDir)
	for _, e := range entries {
		var serial uint64
		_, unparsed := fmt.Sscanf(e.Name, "%d-", &serial)
		if unparsed == nil && serial <= committed.Serial && !slices.ContainsFunc(committed.Rowless, func(f rowlessFile) bool { return f.Name == e.Name }) {
			err = errors.Join(err, c.pass.Table.Store.Remove(ctx, rowlessFile{Name: e.Name}.path()))
		}
	}
	c.pass.Committer.WarnIfLeft(err)
}
