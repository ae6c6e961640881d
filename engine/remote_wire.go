package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
	"lancekeeper/policy"
)

// What passes between a pass and Ray's workers, as JSON. Both ends must be of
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
	Table         string                   `json:"table"`
	Mailbox       string                   `json:"mailbox"`
	ExternalBlobs []string                 `json:"external_blobs,omitempty"`
	Functions     map[int32]remoteFunction `json:"functions,omitempty"` // by field id
	// Seeds are the rows per zone of the columns, by field id, that get a seed.
	Seeds map[int32]uint64 `json:"seeds,omitempty"`
}

type remoteFunction struct {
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

// remoteTask says what its task was planned from, so that it can run on a later version.
type remoteTask struct {
	Number int `json:"number"`
	policy.Task
	Bases     []computed.InputDigest `json:"bases"` // by step
	Deletions string                 `json:"deletions,omitempty"`
	Workers   int                    `json:"workers"`
}

// remoteResult has neither columns nor a failure if the table has outrun its task.
type remoteResult struct {
	Format  int            `json:"format"`
	File    []byte         `json:"file,omitempty"` // a DataFile message
	Columns []remoteColumn `json:"columns,omitempty"`
	GaveUp  *remoteFailure `json:"gave_up,omitempty"`
}

type remoteColumn struct {
	Field    int32       `json:"field"`
	Entry    state.Entry `json:"entry"`
	Computed int64       `json:"computed"`
	Changed  int64       `json:"changed"`
	Reused   int64       `json:"reused"`
}

// remoteFailure is a columnError.
type remoteFailure struct {
	Fields  []int32     `json:"fields"`
	Message string      `json:"message"`
	Outage  bool        `json:"outage,omitempty"`
	Entry   state.Entry `json:"entry"`
}

// encodeResult takes what runTask returns. An error that is no column's stays one.
func encodeResult(s *staged, err error) (remoteResult, error) {
	r := remoteResult{Format: wireFormat}
	if failure, ok := errors.AsType[*columnError](err); ok {
		r.GaveUp = &remoteFailure{failure.fields, failure.Error(), errors.Is(err, worker.ErrUnusable), failure.entry}
		return r, nil
	}
	if err != nil || s == nil {
		return r, err
	}
	for _, c := range s.columns {
		r.Columns = append(r.Columns, remoteColumn{c.field, c.entry, c.computed, c.changed, c.reused})
	}
	r.File, err = proto.Marshal(s.file)
	return r, err
}

// decode reverses encodeResult.
func (r remoteResult) decode(fragment uint64) (*staged, error) {
	if f := r.GaveUp; f != nil {
		cause := errors.New(f.Message)
		if f.Outage {
			cause = fmt.Errorf("%w%s (on Ray)", worker.ErrUnusable, strings.TrimPrefix(f.Message, worker.ErrUnusable.Error()))
		} else if f.Entry.Stopped {
			cause = policy.ErrStopped
		}
		return nil, &columnError{f.Fields, fragment, cause, f.Entry}
	}
	if r.Columns == nil {
		return nil, nil
	}
	s := &staged{fragment: fragment}
	for _, c := range r.Columns {
		s.columns = append(s.columns, stagedColumn{field: c.Field, entry: c.Entry, computed: c.Computed, changed: c.Changed, reused: c.Reused})
	}
	if len(r.File) == 0 {
		return s, nil
	}
	s.file = &pb.DataFile{}
	return s, proto.Unmarshal(r.File, s.file)
}
