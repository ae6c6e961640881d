package store

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
)

// PutHint implements Store.
func (l *Local) PutHint(ctx context.Context, name string, data []byte) error {
	p, err := l.path(ctx, name)
	if err != nil {
		return err
	}
	// In a sticky folder, writers of other users could never replace our file.
	if folder, err := os.Stat(filepath.Dir(p)); err != nil || folder.Mode()&fs.ModeSticky != 0 {
		return err
	}
	f, err := os.OpenFile(p, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// PutHint implements Store.
func (s *S3) PutHint(ctx context.Context, name string, data []byte) error {
	_, _, err := s.put(ctx, name, data, new("*"))
	if statusOf(err) == http.StatusPreconditionFailed {
		return fs.ErrExist
	}
	return err
}
