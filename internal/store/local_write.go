package store

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// A writer keeps the disk working while we compute, so that little is left for the last sync.
const (
	// writeBackBytes is how much may pile up before the kernel is asked to start on it.
	writeBackBytes = 1 << 20
	// earlySyncBytes is the same for the disk's own cache, which only a sync empties.
	earlySyncBytes = 16 << 20
)

type localWriter struct {
	store                    *Local
	file                     *os.File
	written, started, synced int64
	// earlySyncs keeps the first error, as the kernel reports a lost write to only one sync.
	earlySyncs errgroup.Group
	ended      bool
}

func newLocalWriter(l *Local, f *os.File) *localWriter {
	w := &localWriter{store: l, file: f}
	w.earlySyncs.SetLimit(1)
	return w
}

func (w *localWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.written += int64(n)
	// Whole blocks only: a block under write-back can stall the next write to it.
	if end := w.written &^ (writeBackBytes - 1); end > w.started {
		startWriteBack(w.file, w.started, end-w.started)
		w.started = end
	}
	if w.written-w.synced >= earlySyncBytes && w.earlySyncs.TryGo(w.sync) {
		w.synced = w.written
	}
	return n, err
}

func (w *localWriter) sync() error { return w.store.Sync(w.file) }

func (w *localWriter) Finish() error {
	w.ended = true
	if err := errors.Join(w.earlySyncs.Wait(), w.sync(), w.file.Close()); err != nil {
		w.store.discard(w.file)
		return err
	}
	w.store.markUnsynced(filepath.Dir(w.file.Name()))
	return nil
}

func (w *localWriter) Abort() {
	if !w.ended {
		w.ended = true
		_ = w.earlySyncs.Wait()
		_ = w.file.Close()
		w.store.discard(w.file)
	}
}
