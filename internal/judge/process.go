package judge

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

//go:embed serve.py
var server string

// process is a Python that runs scripts in turn. It ends with the test binary,
// whose exit closes its standard input.
type process struct {
	cmd      *exec.Cmd
	requests io.Writer
	replies  *json.Decoder
	stderr   *os.File
}

var idle = struct {
	sync.Mutex
	byInterpreter map[string][]*process
}{byInterpreter: map[string][]*process{}}

// runScript uses an idle process, or a new one.
func runScript(python, source string, args []string) (stdout string, err error) {
	var p *process
	idle.Lock()
	if all := idle.byInterpreter[python]; len(all) > 0 {
		p, idle.byInterpreter[python] = all[len(all)-1], all[:len(all)-1]
	}
	idle.Unlock()
	if p == nil {
		if p, err = start(python); err != nil {
			return "", err
		}
	}
	var reply struct{ Stdout, Failure string }
	if err = json.NewEncoder(p.requests).Encode(map[string]any{"source": source, "args": append([]string{}, args...)}); err == nil {
		err = p.replies.Decode(&reply)
	}
	if err != nil || reply.Failure != "" {
		return "", p.discard(errors.Join(err, errors.New(reply.Failure)))
	}
	idle.Lock()
	defer idle.Unlock()
	idle.byInterpreter[python] = append(idle.byInterpreter[python], p)
	return reply.Stdout, nil
}

func start(python string) (_ *process, err error) {
	p := &process{cmd: exec.Command(python, "-X", "utf8", "-c", server, "3")}
	// A file, unlike a buffer, needs no goroutine that would look like a leak.
	if p.stderr, err = os.CreateTemp("", "judge-"); err != nil {
		return nil, err
	}
	_ = os.Remove(p.stderr.Name())
	replies, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = theirs.Close() }()
	if p.requests, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	p.replies, p.cmd.Stderr, p.cmd.ExtraFiles = json.NewDecoder(replies), p.stderr, []*os.File{theirs}
	p.cmd.Env = append(os.Environ(), "LANCEDB_LOG=error")
	return p, p.cmd.Start()
}

// discard ends a process whose state can no longer be trusted.
func (p *process) discard(cause error) error {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	log, _ := io.ReadAll(io.NewSectionReader(p.stderr, 0, 1<<20))
	return fmt.Errorf("%w\n%s", cause, log)
}
