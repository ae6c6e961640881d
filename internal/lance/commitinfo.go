package lance

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
)

// Operation is the field number of an operation in a transaction.
type Operation protowire.Number

// The commits of Lance's optimize, in their order.
const (
	ReserveFragments Operation = 107
	Rewrite          Operation = 104
	CreateIndex      Operation = 103
)

// These two replace all fragments.
const (
	overwrite Operation = 102
	restore   Operation = 106
)

// CommitInfo says how a version came about.
type CommitInfo struct {
	Time          time.Time
	Operation     Operation // 0 for any but those above
	MaxFragmentID uint64
	Writer        *pb.Manifest_Writer
	// MayMoveRows is false if only a delete or an update can have removed a fragment.
	MayMoveRows bool
}

// CommitInfo describes s or an earlier version, without decoding its fragments.
func (t *Table) CommitInfo(ctx context.Context, s *Snapshot, version uint64) (info CommitInfo, err error) {
	data := s.encoded
	if version != s.Version() {
		if data, err = store.ReadAll(ctx, t.Store, s.naming.manifestPath(version)); err != nil {
			return info, err
		}
	}
	end := len(data) - manifestFooterSize
	if end < 0 {
		return info, fault.Corruptf("version %d does not end in a Lance footer", version)
	}
	const schemaField, fragmentsField = 1, 2
	var rest []byte
	for number, field := range encodedFields(data[:end], binary.LittleEndian.Uint64(data[end:])) {
		if number != schemaField && number != fragmentsField {
			rest = append(rest, field...)
		}
	}
	m := &pb.Manifest{}
	if err := proto.Unmarshal(rest, m); err != nil {
		return info, fault.Corruptf("version %d: %w", version, err)
	}
	info = CommitInfo{Time: (&Snapshot{manifest: m}).Time(), MaxFragmentID: uint64(m.GetMaxFragmentId()), Writer: m.GetWriter()}
	offset := cmp.Or(m.TransactionOffset, m.MovedTransactionOffset)
	if info.MayMoveRows = offset == nil; offset != nil {
		for number := range encodedFields(data[:end], *offset) {
			info.MayMoveRows = info.MayMoveRows || slices.Contains([]Operation{Rewrite, overwrite, restore}, Operation(number))
			if slices.Contains([]Operation{ReserveFragments, Rewrite, CreateIndex}, Operation(number)) {
				info.Operation = Operation(number)
			}
		}
	}
	return info, nil
}

// hasOnlyNewWriters reports whether others have made recent commits, and all with Lance 15 or later.
func (t *Table) hasOnlyNewWriters(ctx context.Context, s *Snapshot) (found bool, _ error) {
	const recentCommits, firstLance = 100, 15
	versions, err := t.Versions(ctx)
	if err != nil {
		return false, err
	}
	for _, version := range slices.Backward(versions[max(0, len(versions)-recentCommits):]) {
		info, err := t.CommitInfo(ctx, s, version)
		switch {
		case errors.Is(err, fs.ErrNotExist): // cleanup has taken it since the listing
			continue
		case fault.IsRefusal(err):
			return false, nil
		case err != nil:
			return false, err
		case info.Writer.GetLibrary() == WriterLibrary:
			continue
		}
		digits, _, _ := strings.Cut(info.Writer.GetVersion(), ".")
		if major, _ := strconv.Atoi(digits); info.Writer.GetLibrary() != "lance" || major < firstLance {
			return false, nil
		}
		found = true
	}
	return found, nil
}

// encodedFields yields the fields of a manifest's section, up to the first damaged one.
func encodedFields(body []byte, offset uint64) func(yield func(protowire.Number, []byte) bool) {
	return func(yield func(protowire.Number, []byte) bool) {
		if len(body) < 4 || offset > uint64(len(body)-4) {
			return
		}
		message := body[offset+4:]
		message = message[:min(len(message), int(binary.LittleEndian.Uint32(body[offset:])))]
		for len(message) > 0 {
			number, _, size := protowire.ConsumeField(message)
			if size < 0 || !yield(number, message[:size]) {
				return
			}
			message = message[size:]
		}
	}
}

// ParseDeletionName returns the fragment that a deletion file is for, and the
// version that its writer read.
func ParseDeletionName(name string) (fragment, read uint64, ok bool) {
	first, rest, _ := strings.Cut(name, "-")
	second, _, _ := strings.Cut(rest, "-")
	fragment, fragmentErr := strconv.ParseUint(first, 10, 64)
	read, readErr := strconv.ParseUint(second, 10, 64)
	return fragment, read, fragmentErr == nil && readErr == nil
}

// MaxFragmentID is the highest id that has been given out.
func (s *Snapshot) MaxFragmentID() uint64 { return uint64(s.manifest.GetMaxFragmentId()) }

// HasAllFragmentsAfter reports whether every id given out after this one is in use.
func (s *Snapshot) HasAllFragmentsAfter(id uint64) bool {
	for id < s.MaxFragmentID() {
		if id++; s.Fragment(id) == nil {
			return false
		}
	}
	return true
}
