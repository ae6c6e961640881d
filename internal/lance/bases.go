package lance

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// A base path is another place that holds some of a table's files, as the
// source of a shallow clone does. We only ever read there.

func (s *Snapshot) base(id uint32) *pb.BasePath {
	for _, base := range s.manifest.GetBasePaths() {
		if base.GetId() == id {
			return base
		}
	}
	return nil
}

func (s *Snapshot) openBase(id uint32) (*pb.BasePath, store.Store, error) {
	base := s.base(id)
	if base == nil {
		return nil, nil, fault.Corruptf("base path %d is not registered", id)
	}
	opened, err := store.At(base.GetPath())
	if err != nil {
		return nil, nil, fault.Unsupportedf("base path %d: %w", id, err)
	}
	return base, opened, nil
}

// DataURL returns the folder of a data file as LanceDB's signatures spell it.
func (s *Snapshot) DataURL(tableURL string, f *pb.DataFile) string {
	base := s.base(f.GetBaseId())
	if f.BaseId == nil || base == nil {
		return tableURL + "/" + DataDir
	}
	url, _, _ := strings.Cut(base.GetPath(), "?")
	if store.IsLocal(url) {
		url = store.FileURL(base.GetPath())
	}
	if url = strings.TrimRight(url, "/"); base.GetIsDatasetRoot() {
		url += "/" + DataDir
	}
	return url
}

// BaseURLs changes whenever DataURL may.
func (s *Snapshot) BaseURLs() (urls []string) {
	for _, base := range s.manifest.GetBasePaths() {
		urls = append(urls, fmt.Sprint(base.GetId(), base.GetIsDatasetRoot(), " ", base.GetPath()))
	}
	return urls
}

// isFileName reports whether a name from a table stays below the folder that it is joined to.
func isFileName(name string) bool {
	return fs.ValidPath(name) && name != "." && !strings.Contains(name, "\x00")
}

// under returns the Store of a base path (the table's own for nil), and the name
// in that Store of a file in folder.
func (t *Table) under(baseID *uint32, folder, name string) (store.Store, string, error) {
	if !isFileName(name) {
		return nil, "", fault.Corruptf("the name %q leads to no file inside the table", name)
	}
	if baseID == nil {
		return t.Store, path.Join(folder, name), nil
	}
	// An id keeps its meaning from version to version.
	base, s, err := t.newest.Load().openBase(*baseID)
	if err != nil {
		return nil, "", err
	}
	if !base.GetIsDatasetRoot() {
		folder = ""
	}
	return s, path.Join(folder, name), nil
}
