package worker

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a batch through a pipe in fewer turns, if the system allows it.
func widen(pipe *os.File) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
