package cluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"lancekeeper/engine/internal/fill"
	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// This file has what passes between a pass and Ray's workers, as JSON. Both ends must be of
// one build, since another might compute other values.

const wireFormat = 1

// wireVersion starts a job's header, and stays readable in every format.
type wireVersion struct {
	Format int    `json:"format"`
	Build  string `json:"build"`
}

// jobHeader is what a job's tasks have in common.
type jobHeader struct {
	wireVersion
	Table         string             `json:"table"`
	Mailbox       string             `json:"mailbox"`
	ExternalBlobs []string           `json:"external_blobs,omitempty"`
	Functions     map[int32]function `json:"functions,omitempty"` // by field id
	// Seeds are the rows per zone of the columns, by field id, that get a seed.
	Seeds map[int32]uint64 `json:"seeds,omitempty"`
}

type function struct {
	*policy.Function
	// Source is the digest of its Python file, if the pass has that.
	Source string `json:"source,omitempty"`
	// Workspace takes checkpoints on the nodes that can see it.
	Workspace state.Workspace `json:"workspace,omitempty"`
}

// sourceOf returns the Python file of a function and its digest, as far as there are any.
func sourceOf(spec worker.Spec) (path, digest string) {
	at := strings.LastIndex(spec.Python, ".py:")
	if at < 0 {
		return "", ""
	}
	if path = spec.Python[:at] + ".py"; !filepath.IsAbs(path) {
		path = filepath.Join(spec.Dir, path)
	}
	if source, err := os.ReadFile(path); err == nil {
		digest = fmt.Sprintf("%x", sha256.Sum256(source))
	}
	return path, digest
}

// Task says what its task was planned from, so that it can run on a later version.
type Task struct {
	Number int `json:"number"`
	policy.Task
	Bases     []computed.InputDigest `json:"bases"` // by step
	Deletions string                 `json:"deletions,omitempty"`
	Workers   int                    `json:"workers"`
}

// Result has neither columns nor a failure if other writers have superseded its task.
type Result struct {
	Format  int                 `json:"format"`
	File    []byte              `json:"file,omitempty"` // a DataFile message
	Columns []fill.StagedColumn `json:"columns,omitempty"`
	GaveUp  *Failure            `json:"gave_up,omitempty"`
}

// Failure is a fill.ColumnError.
type Failure struct {
	Fields  []int32     `json:"fields"`
	Message string      `json:"message"`
	Outage  bool        `json:"outage,omitempty"`
	Entry   state.Entry `json:"entry"`
}

// encodeResult takes the outcome of a task. It returns any error but a ColumnError as it is.
func encodeResult(s *fill.Staged, err error) (Result, error) {
	r := Result{Format: wireFormat}
	if failure, ok := errors.AsType[*fill.ColumnError](err); ok {
		r.GaveUp = &Failure{failure.Fields, failure.Error(), errors.Is(err, worker.ErrUnusable), failure.Entry}
		return r, nil
	}
	if err != nil || s == nil {
		return r, err
	}
	r.Columns = s.Columns
	r.File, err = proto.Marshal(s.File)
	return r, err
}

// decode reverses encodeResult.
func (r Result) decode(fragment uint64) (*fill.Staged, error) {
	if f := r.GaveUp; f != nil {
		cause := errors.New(f.Message)
		if f.Outage {
			cause = fmt.Errorf("%w%s (on Ray)", worker.ErrUnusable, strings.TrimPrefix(f.Message, worker.ErrUnusable.Error()))
		} else if f.Entry.Stopped {
			cause = policy.ErrStopped
		}
		return nil, &fill.ColumnError{Fields: f.Fields, Fragment: fragment, Cause: cause, Entry: f.Entry}
	}
	if r.Columns == nil {
		return nil, nil
	}
	s := &fill.Staged{Fragment: fragment, Columns: r.Columns}
	if len(r.File) == 0 {
		return s, nil
	}
	s.File = &pb.DataFile{}
	return s, proto.Unmarshal(r.File, s.File)
}
