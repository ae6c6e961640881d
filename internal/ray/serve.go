package ray

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
)

// PermanentError wraps a worker's error that a retry cannot fix. It ends the job.
type PermanentError struct{ Cause error }

func (e PermanentError) Error() string { return e.Cause.Error() }
func (e PermanentError) Unwrap() error { return e.Cause }

type reply struct {
	Error     string `json:"error"`
	Permanent bool   `json:"hopeless"`
}

// Serve is a worker's end of the driver's pipes. It answers the header and each
// task with a line, until its input ends. The end of the input also cancels the
// current task, since Ray has then lost or stopped the process that asked.
func Serve(ctx context.Context, in io.Reader, out io.Writer, handle func(ctx context.Context, line []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan []byte)
	go func() {
		defer cancel()
		for r := bufio.NewReader(in); ; {
			line, err := r.ReadBytes('\n')
			if err != nil {
				return
			}
			select {
			case lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case line := <-lines:
			var r reply
			if err := handle(ctx, line); ctx.Err() != nil {
				continue
			} else if err != nil {
				r = reply{err.Error(), errors.As(err, &PermanentError{})}
			}
			if err := json.NewEncoder(out).Encode(r); err != nil {
				return err
			}
		}
	}
}
