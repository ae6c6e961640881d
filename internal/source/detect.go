package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
)

func (s *Source) detect(ctx context.Context) error {
	location, err := store.Resolve(s.location, "")
	if err != nil {
		return err
	}
	entries, err := listFolder(ctx, location)
	if err != nil {
		return err
	}
	if slices.Contains(entries, store.Entry{Name: lance.VersionsDir, IsDir: true}) {
		s.format, err = openTable(ctx, location)
		return err
	}
	files, err := inputFiles(ctx, location, entries)
	if err != nil {
		return err
	}
	if name := s.options.Encoding; name != "" {
		encoding, err := htmlindex.Get(name)
		if err != nil {
			return inputErrorf("--encoding %q is unknown; give a name such as windows-1252, shift_jis or gbk", name)
		}
		for _, f := range files {
			f.encoding = encoding
		}
	}
	s.format, err = openFiles(ctx, files, s.options.Key)
	return err
}

// listFolder returns nil for a file.
func listFolder(ctx context.Context, location string) ([]store.Entry, error) {
	if store.IsLocal(location) {
		if info, err := os.Stat(location); err != nil || !info.IsDir() {
			return nil, errors.Unwrap(err) // the caller names the path
		}
	}
	folder, err := store.At(location)
	if err != nil {
		return nil, err
	}
	entries, err := folder.List(ctx, ".")
	if err == nil && len(entries) == 0 && store.IsLocal(location) {
		return nil, inputErrorf("the folder is empty")
	}
	return entries, err
}

// inputFiles returns the one file, or a folder's parts by name, unless empty.
func inputFiles(ctx context.Context, location string, entries []store.Entry) (files []*inputFile, err error) {
	if len(entries) == 0 {
		cut := strings.LastIndexByte(location, '/')
		f, err := newInputFile(ctx, location[:max(cut, 1)], location[cut+1:], false)
		if err == nil && f.size == 0 {
			err = inputErrorf("the file is empty")
		}
		return []*inputFile{f}, err
	}
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, entry := range entries {
		switch {
		case entry.Name == "_temporary":
			return nil, inputErrorf("the job that writes this folder has not finished: it still holds _temporary")
		case entry.Name == "_delta_log":
			return nil, inputErrorf("it is a Delta table, whose files may hold deleted rows; export it as Parquet")
		case entry.IsDir && strings.Contains(entry.Name, "="):
			return nil, inputErrorf("the folder is partitioned (%s), so its files lack a column; write it without partitions", entry.Name)
		case strings.HasPrefix(entry.Name, "_") || strings.HasPrefix(entry.Name, "."):
			continue
		case entry.IsDir:
			return nil, inputErrorf("it is neither a Lance table nor a folder of part files: it holds the folder %s", entry.Name)
		}
		f, err := newInputFile(ctx, location, entry.Name, true)
		if err != nil {
			return nil, err
		}
		if f.size > 0 {
			files = append(files, f)
		}
	}
	if len(files) == 0 {
		return nil, inputErrorf("the folder holds no part file with data")
	}
	return files, nil
}

// openFiles detects the format from the first file. The other files must match it.
func openFiles(ctx context.Context, files []*inputFile, key string) (format, error) {
	head := make([]byte, 8)
	err := files[0].read(ctx, func(f *openFile) error {
		if _, err := f.ReadAt(head, 0); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch extension := strings.ToLower(path.Ext(files[0].name)); {
	case err != nil:
		return nil, err
	case starts(ipcFileMagic), starts(ipcContinuation):
		return openTyped(ctx, files, key, openIPC)
	case (starts("PAR1") || starts("PARE")) && (head[4] == 0x15 || head[7] == 0): // then a page, or the length of an encrypted one
		return openTyped(ctx, files, key, openParquet)
	case starts("PK\x03\x04"), starts("\xd0\xcf\x11\xe0"):
		return nil, inputErrorf("it is a spreadsheet or a zip archive; save the sheet as CSV, or unpack it")
	case starts("FEA1"):
		return nil, inputErrorf("it is Feather of version 1; write it again as version 2")
	case extension == ".lance":
		return nil, inputErrorf("it is one file of a Lance table; give the table's folder")
	case extension == ".parquet":
		return openTyped(ctx, files, key, openParquet)
	}
	return openText(ctx, files)
}
