package lance

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/pb"
)

// VectorKind is the Kind of a vector index.
const VectorKind = "vector"

// Training identifies what a segment of a vector index has learnt from its column. An optimize
// or a compaction gives the segment a new UUID, but keeps this. It has the digest of the
// codebook if there is one, and else those of the centroids, of which a split replaces some.
type Training []string

// Sample returns as much of a training as is needed to recognise it.
func (t Training) Sample() (some Training) {
	const most = 8
	for at := 0; at < len(t); at += (len(t) + most - 1) / most {
		some = append(some, t[at])
	}
	return some
}

// Keeps reports whether half of a sample is left. A retraining can find a centroid again
// by chance, as that of the vectors which are all zero.
func (t Training) Keeps(sample Training) bool {
	lost := slices.DeleteFunc(slices.Clone(sample), func(digest string) bool { return slices.Contains(t, digest) })
	return len(sample) > 0 && 2*len(lost) <= len(sample)
}

// TrainingOf reads a segment's files. If they are of a kind that we do not know, its UUID must do.
func (t *Table) TrainingOf(ctx context.Context, segment *pb.Index) (training Training, _ error) {
	err := t.ReadIndexFile(ctx, segment, "auxiliary.idx", func(r *file.Reader) (err error) {
		training, err = codebookIn(r)
		return err
	})
	if err == nil && training == nil {
		err = t.ReadIndexFile(ctx, segment, "index.idx", func(r *file.Reader) (err error) {
			training, err = centroidsIn(r)
			return err
		})
	}
	if fault.IsRefusal(err) || errors.Is(err, fs.ErrNotExist) {
		return Training{SegmentID(segment)}, nil
	}
	return training, err
}

func codebookIn(r *file.Reader) (Training, error) {
	var parts []string
	var storage struct {
		Position int `json:"codebook_position"`
	}
	if json.Unmarshal([]byte(r.Metadata()["storage_metadata"]), &parts) != nil || len(parts) == 0 || json.Unmarshal([]byte(parts[0]), &storage) != nil {
		return nil, fault.Unsupportedf("its storage is not described")
	}
	if storage.Position == 0 {
		return nil, nil
	}
	codebook, err := r.GlobalBuffer(storage.Position)
	return Training{shortDigest(codebook)}, err
}

// centroidsIn returns nothing for a single partition, which every search reads whatever its centroid.
func centroidsIn(r *file.Reader) (training Training, _ error) {
	const tensorField, shapeField, dataField = 4, 2, 3
	position, _ := strconv.Atoi(r.Metadata()["lance:ivf"])
	ivf, err := r.GlobalBuffer(position)
	if err != nil {
		return nil, err
	}
	tensor := bytesField(ivf, tensorField)
	count, size := protowire.ConsumeVarint(bytesField(tensor, shapeField))
	data := bytesField(tensor, dataField)
	if size < 0 || count == 0 || count > uint64(len(data)) {
		return nil, fault.Unsupportedf("it has no centroids")
	}
	if count > 1 {
		for centroid := range slices.Chunk(data, len(data)/int(count)) {
			training = append(training, shortDigest(centroid))
		}
	}
	return training, nil
}

// bytesField returns the contents of a message's field, or nil.
func bytesField(message []byte, wanted protowire.Number) []byte {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == wanted && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			contents, _ := protowire.ConsumeBytes(message[tag:])
			return contents
		}
		message = message[size:]
	}
	return nil
}

func shortDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
