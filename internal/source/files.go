package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding"

	"lancekeeper/internal/store"
)

// inputFile is a file as it was at Open.
type inputFile struct {
	folder store.Store
	name   string
	// isPart says that messages must name the file, as the source is its folder.
	isPart bool
	size   int64
	// encoding is that of its text, if one was stated.
	encoding encoding.Encoding
	// localPath and info are set for a local file, which may be edited in place.
	localPath string
	info      fs.FileInfo
}

func newInputFile(ctx context.Context, folder, name string, isPart bool) (_ *inputFile, err error) {
	f := &inputFile{name: name, isPart: isPart}
	if f.folder, err = store.At(folder); err != nil {
		return nil, err
	}
	if store.IsLocal(folder) {
		f.localPath = folder + "/" + name
		if f.info, err = os.Stat(f.localPath); err != nil {
			return nil, err
		}
		if !f.info.Mode().IsRegular() {
			return nil, f.named(inputErrorf("it is not a regular file, and a source is read more than once; save it to a file first"))
		}
	}
	opened, err := f.folder.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	f.size = opened.Size()
	return f, opened.Close()
}

// read passes the open file to use, and fails if the file has changed by the end.
func (f *inputFile) read(ctx context.Context, use func(*openFile) error) error {
	file, err := f.folder.Open(ctx, f.name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := f.checkUnchanged(file); err != nil {
		return err
	}
	opened := &openFile{File: file, input: f}
	err = use(opened)
	// A change is the likely cause of whatever else went wrong.
	if changed := f.checkUnchanged(file); changed != nil {
		return changed
	}
	return err
}

func (f *inputFile) checkUnchanged(opened store.File) error {
	same := opened.Size() == f.size
	if f.info != nil {
		now, err := os.Stat(f.localPath)
		if err != nil {
			return err
		}
		same = same && os.SameFile(now, f.info) && now.Size() == f.size && now.ModTime().Equal(f.info.ModTime())
	}
	if !same {
		return f.named(inputErrorf("the file changed while it was in use; try again once it is complete"))
	}
	return nil
}

func (f *inputFile) named(err error) error {
	if f.isPart {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return err
}

// at adds a part's name to a place in it.
func (f *inputFile) at(place string) string {
	if f.isPart {
		return place + " of " + f.name
	}
	return place
}

// openFile remembers an I/O error, which a decoder may pass on as mere text.
type openFile struct {
	store.File
	input   *inputFile
	failure atomic.Pointer[error]
}

func (f *openFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) && offset >= 0 {
		f.failure.Store(&err)
	}
	return n, err
}

func (f *openFile) section() *io.SectionReader { return io.NewSectionReader(f, 0, f.Size()) }

// decode runs a library's decoder, and tells the file's faults from I/O errors.
func (f *openFile) decode(formatName string, step func() error) error {
	err := guard(step)
	if failure := f.failure.Load(); failure != nil {
		return *failure
	} else if err != nil && strings.Contains(err.Error(), "not implemented") { // arrow-go has no sentinel for it
		return f.input.named(inputErrorf("our %s reader lacks a feature of it (%w); write it again without that, or with another type", formatName, err))
	} else if err != nil {
		return f.input.named(inputErrorf("cannot read it as %s: %w", formatName, err))
	}
	return nil
}
