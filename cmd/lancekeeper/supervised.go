package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
)

// supervisor is the program that started us with --supervised, such as the
// Python package. It holds the other end of a socket that is our standard input.
//
// The log and the final error go to that socket, which leaves standard error to
// the progress bar. The daemon is ready at the record "watching". The socket
// closes however the supervisor dies, and we then stop as at SIGTERM. A
// parent-death signal would not do: it comes when the starting thread ends.
type supervisor struct{ socket *os.File }

func findSupervisor() (*supervisor, error) {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&fs.ModeSocket == 0 {
		return nil, errors.New("--supervised needs a socket as standard input")
	}
	return &supervisor{os.Stdin}, nil
}

func (s *supervisor) cancelWhenGone(cancel context.CancelFunc) {
	_, _ = io.Copy(io.Discard, s.socket) // an error also means that it is gone
	cancel()
}
