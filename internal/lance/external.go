package lance

import (
	"strings"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/store"
)

// AbsoluteExternal returns an external blob in the form that needs no base
// path, as another table must be given it.
func (s *Snapshot) AbsoluteExternal(blob file.Blob) (file.Blob, error) {
	if blob.ID == 0 {
		return blob, nil
	}
	base := s.base(blob.ID)
	if base == nil || !isFileName(blob.URI) {
		return blob, fault.Corruptf("external blob %q is not inside a registered base path %d", blob.URI, blob.ID)
	}
	folder, err := store.Resolve(base.GetPath(), "")
	if blob.ID, blob.URI = 0, strings.TrimSuffix(folder, "/")+"/"+blob.URI; store.IsLocal(folder) {
		blob.URI = store.FileURL(blob.URI)
	}
	return blob, err
}
