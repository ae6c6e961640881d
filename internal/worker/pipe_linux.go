package worker

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen enlarges a pipe's buffer, if the system allows it, so that a batch needs fewer writes.
func widen(pipe *os.File) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
