package worker

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

//go:embed runner.py
var runnerSource string

//go:embed results.py
var resultsSource string

// guardScript kills its process group once its input closes, which happens however
// we die. That ends a hung worker and all its children.
const guardScript = `read _; kill -s KILL 0`

// exitTimeout is how long a worker has to exit by itself.
const exitTimeout = 2 * time.Second

var errTimeout = errors.New("no answer")

// process is one running worker. It serves one exchange at a time.
type process struct {
	log    *slog.Logger
	says   string
	worker *exec.Cmd
	// guard leads the process group, which keeps its id from being reused. It
	// is nil where there is no shell.
	guard      *exec.Cmd
	guardInput io.Closer

	input, output, errOutput *os.File

	replies  chan message // closed at the end of the output
	readErr  error        // set before that
	exited   chan struct{}
	silent   chan struct{} // closed at the end of errOutput
	lastSaid atomic.Pointer[string]
}

func (s Spec) commandLine() []string {
	if s.Python != "" {
		return []string{s.Interpreter, "-c", runnerSource, s.Python, resultsSource}
	}
	return s.Command
}

func startProcess(spec Spec, log *slog.Logger) (*process, error) {
	return startSpeaker(spec, log, "the function says")
}

// startSpeaker logs what the process prints under the message says.
func startSpeaker(spec Spec, log *slog.Logger, says string) (_ *process, err error) {
	line := spec.commandLine()
	p := &process{
		log: log, says: says, worker: exec.Command(line[0], line[1:]...),
		replies: make(chan message, 1), exited: make(chan struct{}), silent: make(chan struct{}),
	}
	var theirs [3]*os.File
	defer func() {
		closeAll(theirs[:]...)
		if err != nil {
			p.release()
		}
	}()
	var failed [3]error
	theirs[0], p.input, failed[0] = os.Pipe()
	p.output, theirs[1], failed[1] = os.Pipe()
	p.errOutput, theirs[2], failed[2] = os.Pipe()
	if err := errors.Join(failed[:]...); err != nil {
		return nil, err
	}
	widen(p.input)
	widen(p.output)

	p.startGuard()
	p.worker.Stdin, p.worker.Stdout, p.worker.Stderr, p.worker.Dir = theirs[0], theirs[1], theirs[2], spec.Dir
	p.worker.Env = slices.DeleteFunc(p.worker.Environ(), isForTheService)
	// A separate group also keeps a terminal's Ctrl-C from the worker, where it would look like a crash.
	p.worker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.guard != nil {
		p.worker.SysProcAttr.Pgid = p.guard.Process.Pid
	}
	if err := p.worker.Start(); err != nil {
		return nil, err
	}
	go p.readReplies()
	go p.relayErrors()
	go func() {
		_ = p.worker.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	return p, nil
}

func isForTheService(variable string) bool {
	return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_")
}

func (p *process) startGuard() {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		p.log.Warn("a busy worker may outlive us if we are killed", "error", err)
		return
	}
	p.guard, p.guardInput = guard, input
}

func (p *process) readReplies() {
	defer close(p.replies)
	r := bufio.NewReaderSize(p.output, longestLine)
	for {
		reply, err := readMessage(r, p.relay)
		if p.readErr = err; err != nil {
			return
		}
		select {
		case p.replies <- reply:
		default:
			p.readErr = fmt.Errorf("%w: it answered twice", errProtocol)
			return
		}
	}
}

func (p *process) relayErrors() {
	defer close(p.silent)
	r := bufio.NewReaderSize(p.errOutput, longestLine)
	for {
		line, err := r.ReadSlice('\n')
		if p.relay(line); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (p *process) relay(line []byte) {
	if text := asText(line); text != "" {
		p.lastSaid.Store(&text)
		p.log.Info(p.says, "text", text)
	}
}

func asText(said []byte) string {
	const most = 2000
	said = bytes.TrimSpace(said)
	return strings.ToValidUTF8(string(said[:min(len(said), most)]), "?")
}

// exchange sends a message and waits for the answer. After an error the process cannot be used again.
func (p *process) exchange(ctx context.Context, request message, limit time.Duration) (message, error) {
	if len(p.replies) > 0 {
		return message{}, fmt.Errorf("%w: it answered without being asked", errProtocol)
	}
	// A write that fails shows as an exit or a time-out.
	go func() { _ = request.writeTo(p.input) }()
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	exited, leftovers := p.exited, (<-chan time.Time)(nil)
	for {
		select {
		case reply, ok := <-p.replies:
			if ok {
				return reply, nil
			} else if errors.Is(p.readErr, errProtocol) {
				return message{}, p.readErr
			}
			return message{}, p.whyGone()
		case <-exited: // its last answer may still be in the pipe, and a child of its may hold that open
			exited, leftovers = nil, time.After(exitTimeout)
		case <-leftovers:
			return message{}, p.whyGone()
		case <-timeout.C:
			return message{}, fmt.Errorf("%w within %s", errTimeout, limit)
		case <-ctx.Done():
			return message{}, ctx.Err()
		}
	}
}

func (p *process) whyGone() error {
	if !closesSoon(p.exited) {
		return errors.New("the worker closed its standard output")
	}
	err := fmt.Errorf("the worker ended with %s", p.worker.ProcessState)
	closesSoon(p.silent)
	if said := p.lastSaid.Load(); said != nil {
		return fmt.Errorf("%w; it last said: %s", err, *said)
	}
	return err
}

func closesSoon(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-time.After(exitTimeout):
		return false
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// stop lets an idle worker exit by itself.
func (p *process) stop() {
	closeAll(p.input)
	closesSoon(p.exited)
	p.kill()
}

func (p *process) kill() {
	if p.guard == nil && !p.hasExited() {
		_ = syscall.Kill(-p.worker.Process.Pid, syscall.SIGKILL)
	}
	_ = p.worker.Process.Kill() // it may have left the group
	p.endGroup()
	closesSoon(p.exited)
	closesSoon(p.silent)
	p.release()
}

func (p *process) endGroup() {
	if p.guard != nil {
		_ = syscall.Kill(-p.guard.Process.Pid, syscall.SIGKILL)
		_ = p.guardInput.Close()
		_ = p.guard.Wait() // killed
		p.guard = nil
	}
}

func (p *process) release() {
	p.endGroup()
	closeAll(p.input, p.output, p.errOutput)
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close() // nil or closed already, at worst
	}
}
