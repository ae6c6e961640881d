package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteBack is only a hint: the final fsync reports any error.
func startWriteBack(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}
