package computed

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lancekeeper/internal/store"
)

// SignatureSet is LanceDB's record of what a column's values were computed from.
type SignatureSet = Stamp

// Stamp is the name by which the released API of policy knows a SignatureSet.
type Stamp struct {
	Signatures map[uint32]uint64 // by fragment id
	RecordedAt uint64            // the version that the signatures describe
}

// The signatures lie in a file named by its own SHA-256, little-endian:
//
//	"CSIG", 1, u32 count, then by ascending id: u32 fragment id, u64 signature
const (
	sidecarHeader = "CSIG\x01"
	sidecarPrefix = "sidecar:"
	entrySize     = 12
)

// IsStamped reports whether LanceDB 0.39 or later declared or refreshed the column.
func (c *Column) IsStamped() bool {
	_, ok := c.Field.Metadata[keySignatures]
	return ok
}

// ReadStamp returns the column's signature set. As in LanceDB, the set is empty if
// it is absent, damaged, of a later format or made for another expression.
func (c *Column) ReadStamp(ctx context.Context, s store.Store) (SignatureSet, error) {
	metadata := c.Field.Metadata
	if version, ok := metadata[keyDefinition]; ok && version != c.definitionVersion() {
		return SignatureSet{}, nil
	}
	recordedAt, _ := strconv.ParseUint(metadata[keyRecordedAt], 10, 64)
	digest, ok := strings.CutPrefix(metadata[keySignatures], sidecarPrefix)
	if !ok {
		return SignatureSet{decodeInline(metadata[keySignatures]), recordedAt}, nil
	}
	if sum, _ := hex.DecodeString(digest); len(sum) != sha256.Size || len(digest) != 2*sha256.Size {
		return SignatureSet{}, nil
	}
	data, err := store.ReadAll(ctx, s, SignaturePath(digest))
	if errors.Is(err, fs.ErrNotExist) || err == nil && digestOf(data) != digest {
		return SignatureSet{}, nil
	}
	return SignatureSet{decodeSidecar(data), recordedAt}, err
}

func decodeInline(text string) map[uint32]uint64 {
	var inline map[uint32]string
	if json.Unmarshal([]byte(text), &inline) != nil {
		return nil
	}
	signatures := map[uint32]uint64{}
	for id, digits := range inline {
		if signature, err := strconv.ParseUint(digits, 16, 64); err == nil {
			signatures[id] = signature
		}
	}
	return signatures
}

func decodeSidecar(data []byte) map[uint32]uint64 {
	data, ok := bytes.CutPrefix(data, []byte(sidecarHeader))
	if !ok || len(data) < 4 || int64(binary.LittleEndian.Uint32(data))*entrySize != int64(len(data)-4) {
		return nil
	}
	signatures := make(map[uint32]uint64, len(data)/entrySize)
	for entry := range slices.Chunk(data[4:], entrySize) {
		signatures[binary.LittleEndian.Uint32(entry)] = binary.LittleEndian.Uint64(entry[4:])
	}
	return signatures
}

func encodeSidecar(signatures map[uint32]uint64) []byte {
	ids := slices.AppendSeq(make([]uint32, 0, len(signatures)), maps.Keys(signatures))
	slices.Sort(ids)
	data := slices.Grow(binary.LittleEndian.AppendUint32([]byte(sidecarHeader), uint32(len(ids))), len(ids)*entrySize)
	for _, id := range ids {
		data = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(data, id), signatures[id])
	}
	return data
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// WriteStamp stores a signature set and returns the field metadata that refers to
// it. created is the file's name, unless the file existed already.
func (c *Column) WriteStamp(ctx context.Context, s store.Store, set SignatureSet) (metadata map[string]string, created string, err error) {
	data := encodeSidecar(set.Signatures)
	digest := digestOf(data)
	metadata = map[string]string{
		keySignatures: sidecarPrefix + digest,
		keyDefinition: c.definitionVersion(),
		keyRecordedAt: strconv.FormatUint(set.RecordedAt, 10),
	}
	name := SignaturePath(digest)
	// The file seldom exists, and in an object store checking costs as much as the put.
	if s.ObjectStore() != nil {
		if err = s.PutIfAbsent(ctx, name, data); !errors.Is(err, fs.ErrExist) {
			return metadata, name, err
		}
	}
	switch found, err := store.ReadAll(ctx, s, name); {
	case err == nil && bytes.Equal(found, data):
		return metadata, "", nil
	case err == nil: // damaged, and it would stay so: the name follows the content
		if err := s.Remove(ctx, name); err != nil {
			return nil, "", err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return nil, "", err
	}
	if err = s.PutIfAbsent(ctx, name, data); errors.Is(err, fs.ErrExist) {
		return metadata, "", nil
	}
	return metadata, name, err
}

// UsesStampFile reports whether one of the columns refers to a file that
// WriteStamp created.
func (cs Columns) UsesStampFile(name string) bool {
	return slices.ContainsFunc(cs, func(c *Column) bool {
		return SignaturePath(strings.TrimPrefix(c.Field.Metadata[keySignatures], sidecarPrefix)) == name
	})
}
