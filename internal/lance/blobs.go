package lance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
)

// sidecarDir is the folder, beside a data file, of its larger blobs.
func sidecarDir(dataFile string) string { return strings.TrimSuffix(dataFile, ".lance") }

// sidecarName spells the id in binary, lowest bit first.
func sidecarName(dataFile string, id uint32) string {
	return fmt.Sprintf("%s/%032b.blob", sidecarDir(dataFile), bits.Reverse32(id))
}

// HasBlobs reports whether Read gives descriptors, which Fetch turns into values.
func (c *Cursor) HasBlobs() bool { return c.field.HasBlob() }

// EachBlob visits the descriptors in what Read gave.
func (c *Cursor) EachBlob(descriptors arrow.Array, visit func(file.Blob) error) error {
	_, err := file.MapBlobs(c.field, descriptors, func(dst []byte, _ *schema.Field, value []byte) ([]byte, error) {
		return dst, visit(file.ParseBlob(value))
	})
	return err
}

// Fetch reads the payloads of the blobs in some rows of what Read gave, one at a time.
func (c *Cursor) Fetch(ctx context.Context, descriptors arrow.Array) (arrow.Array, error) {
	return c.fetch(ctx, descriptors, false)
}

// FetchCells is Fetch for a rewrite: it gives cells, and follows no reference.
func (c *Cursor) FetchCells(ctx context.Context, descriptors arrow.Array) (arrow.Array, error) {
	return c.fetch(ctx, descriptors, true)
}

func (c *Cursor) fetch(ctx context.Context, descriptors arrow.Array, asCells bool) (arrow.Array, error) {
	values, err := file.MapBlobs(c.field, descriptors, func(dst []byte, leaf *schema.Field, value []byte) ([]byte, error) {
		blob := file.ParseBlob(value)
		if asCells && blob.Kind == file.ExternalBlob {
			return file.AppendExternalCell(dst, blob), nil
		} else if asCells {
			dst = file.AppendPayloadCell(dst, nil)
		}
		return c.reader.appendPayload(ctx, dst, c.holders[leaf.ID], blob)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.source, err)
	}
	return values, nil
}

func (r *FragmentReader) appendPayload(ctx context.Context, dst []byte, holder *pb.DataFile, blob file.Blob) (_ []byte, err error) {
	var source store.File
	switch blob.Kind {
	case file.InlineBlob:
		source = r.open[holder]
	case file.PackedBlob, file.DedicatedBlob:
		if source, err = r.sidecar(ctx, holder, blob.ID); blob.Kind == file.DedicatedBlob {
			blob.Position = 0
		}
	case file.ExternalBlob:
		if source, blob, err = r.table.OpenExternal(ctx, blob); err == nil {
			defer func() { _ = source.Close() }()
		}
	default:
		err = fault.Unsupportedf("a blob of kind %d", blob.Kind)
	}
	if err != nil || blob.Size == 0 {
		return dst, err
	}
	if !holdsRange(source, blob) {
		return nil, fault.Corruptf("a blob of %d bytes at %d lies outside its file", blob.Size, blob.Position)
	}
	dst = slices.Grow(dst, int(blob.Size))
	payload := dst[len(dst):][:blob.Size]
	_, err = io.ReadFull(io.NewSectionReader(source, int64(blob.Position), int64(blob.Size)), payload)
	return dst[:len(dst)+len(payload)], err
}

func holdsRange(f store.File, blob file.Blob) bool {
	return blob.Position <= uint64(f.Size()) && blob.Size <= uint64(f.Size())-blob.Position
}

// sidecar keeps one file open, as a pack serves many rows in a row.
func (r *FragmentReader) sidecar(ctx context.Context, holder *pb.DataFile, id uint32) (store.File, error) {
	name := sidecarName(holder.GetPath(), id)
	if r.sidecarName == name {
		return r.sidecarFile, nil
	}
	s, path, err := r.table.under(holder.BaseId, DataDir, name)
	if err != nil {
		return nil, err
	}
	opened, err := s.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	if r.sidecarFile != nil {
		_ = r.sidecarFile.Close()
	}
	r.sidecarName, r.sidecarFile = name, opened
	return opened, nil
}

// OpenExternal opens the object of an external blob, and returns the blob with
// its true size. It follows a reference only into the table's base paths and
// ExternalPrefixes: whoever can write a row must not choose what we read.
func (t *Table) OpenExternal(ctx context.Context, blob file.Blob) (store.File, file.Blob, error) {
	s, name, err := t.locateExternal(blob)
	if err != nil {
		return nil, blob, err
	}
	f, err := s.Open(ctx, name)
	if err != nil {
		return nil, blob, fmt.Errorf("external blob: %w", err)
	}
	if blob.Size == 0 {
		blob.Position, blob.Size = 0, uint64(f.Size())
	}
	if !holdsRange(f, blob) {
		_ = f.Close()
		return nil, blob, fault.Corruptf("external blob %s is shorter than the %d bytes at %d", blob.URI, blob.Size, blob.Position)
	}
	return f, blob, nil
}

func (t *Table) locateExternal(blob file.Blob) (store.Store, string, error) {
	if blob.ID != 0 {
		return t.under(&blob.ID, "", blob.URI)
	}
	allowed := slices.Clone(t.ExternalPrefixes)
	for _, base := range t.newest.Load().manifest.GetBasePaths() {
		allowed = append(allowed, base.GetPath())
	}
	for _, prefix := range allowed {
		if name, ok := nameInside(prefix, blob.URI); ok {
			s, err := store.At(prefix)
			if err != nil {
				return nil, "", fault.Unsupportedf("external blob %s: %w", blob.URI, err)
			}
			return s, name, nil
		}
	}
	return nil, "", fault.Unsupportedf("external blob %s is outside the table's base paths; add its folder to external_blobs in the config", blob.URI)
}

func nameInside(folder, uri string) (name string, inside bool) {
	folder, folderErr := store.Resolve(folder, "")
	// Resolving removes any "..", and a relative URI is inside nothing.
	location, err := store.Resolve(uri, os.DevNull)
	name, inside = strings.CutPrefix(location, strings.TrimSuffix(folder, "/")+"/")
	return name, inside && err == nil && folderErr == nil && isFileName(name)
}

// RegisterExternal makes the references among a field's cells relative to the
// table's base paths, and refuses one that lies in none.
func (s *Snapshot) RegisterExternal(field *schema.Field, cells arrow.Array) (arrow.Array, error) {
	return file.MapBlobs(field, cells, func(dst []byte, _ *schema.Field, cell []byte) ([]byte, error) {
		if !file.IsExternalCell(cell) {
			return append(dst, cell...), nil
		}
		blob := file.ParseBlob(cell)
		for _, base := range s.manifest.GetBasePaths() {
			// A table's own files are not external objects, and the id 0 means "no base".
			if name, ok := nameInside(base.GetPath(), blob.URI); ok && !base.GetIsDatasetRoot() && base.GetId() != 0 {
				blob.ID, blob.URI = base.GetId(), name
				return file.AppendExternalCell(dst, blob), nil
			}
		}
		return nil, fmt.Errorf("the external blob %s is outside the table's registered base paths; register its folder with add_bases", blob.URI)
	})
}

// sidecarWriter finishes a sidecar file on Close.
type sidecarWriter struct{ store.Writer }

func (w sidecarWriter) Close() error { return w.Finish() }

// RemoveDataFile removes a file of ours that no version names, with its sidecars.
func (t *Table) RemoveDataFile(ctx context.Context, f *pb.DataFile) error {
	ctx, dir := context.WithoutCancel(ctx), sidecarDir(DataPath(f))
	sidecars, err := t.Store.List(ctx, dir)
	for _, sidecar := range sidecars {
		err = errors.Join(err, t.Store.Remove(ctx, dir+"/"+sidecar.Name))
	}
	return errors.Join(err, t.Store.Remove(ctx, dir), t.Store.Remove(ctx, DataPath(f)))
}
