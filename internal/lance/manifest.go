package lance

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A manifest file is up to three sections, each a u32 length and a message,
// and a footer. The Manifest holds the offsets of the other two.
//
//	[IndexSection] [Transaction] Manifest | u64 offset of Manifest, u16 0, u16 2, "LANC"
const (
	manifestFooterSize = 16
	manifestMagic      = "LANC"
)

// HasManifestFooter reports whether a file ends as a whole manifest does.
func HasManifestFooter(data []byte) bool {
	return len(data) >= manifestFooterSize && string(data[len(data)-len(manifestMagic):]) == manifestMagic
}

// decodeManifest shares the fragments that are unchanged since an earlier version, which may be nil.
func decodeManifest(data []byte, earlier *Snapshot) (*pb.Manifest, []*pb.Index, error) {
	body, section, err := manifestSection(data)
	if err != nil {
		return nil, nil, err
	}
	fragments, rest, err := splitFragments(section)
	if err != nil {
		return nil, nil, err
	}
	manifest, indices := &pb.Manifest{}, &pb.IndexSection{}
	if err := unmarshal(rest, manifest); err != nil {
		return nil, nil, err
	}
	if manifest.Fragments, err = decodeFragments(fragments, earlier); err != nil {
		return nil, nil, err
	}
	if manifest.IndexOffset != nil {
		if section, err = sectionAt(body, manifest.GetIndexOffset()); err == nil {
			err = unmarshal(section, indices)
		}
	}
	return manifest, indices.GetIndices(), err
}

// manifestSection returns a file without its footer, and the Manifest in it.
func manifestSection(data []byte) (body, section []byte, err error) {
	end := len(data) - manifestFooterSize
	if !HasManifestFooter(data) {
		return nil, nil, fault.Corruptf("it does not end in a Lance footer")
	}
	offset := binary.LittleEndian.Uint64(data[end:])
	if section, err = sectionAt(data[:end], offset); err == nil && int(offset)+4+len(section) != end {
		err = fault.Corruptf("its length does not match its footer")
	}
	return data[:end], section, err
}

func sectionAt(body []byte, offset uint64) ([]byte, error) {
	if len(body) < 4 || offset > uint64(len(body)-4) {
		return nil, fault.Corruptf("a section starts beyond its end")
	}
	start := int(offset) + 4
	end := start + int(binary.LittleEndian.Uint32(body[offset:]))
	if end > len(body) {
		return nil, fault.Corruptf("a section runs beyond its end")
	}
	return body[start:end], nil
}

func unmarshal(data []byte, m proto.Message) error {
	if err := proto.Unmarshal(data, m); err != nil {
		return fault.Corruptf("%w", err)
	}
	return nil
}

// splitFragments parts the encoded fragments of a Manifest from its other fields.
func splitFragments(manifest []byte) (fragments [][]byte, rest []byte, _ error) {
	const fragmentsField = 2
	for len(manifest) > 0 {
		number, kind, size := protowire.ConsumeField(manifest)
		if size < 0 {
			return nil, nil, fault.Corruptf("%w", protowire.ParseError(size))
		}
		if number == fragmentsField && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(manifest)
			fragment, _ := protowire.ConsumeBytes(manifest[tagSize:])
			fragments = append(fragments, fragment)
		} else {
			rest = append(rest, manifest[:size]...)
		}
		manifest = manifest[size:]
	}
	return fragments, rest, nil
}

// decodeFragments goes through both versions in step, as writers order fragments by id.
// Only equal bytes are shared, so another order costs only time.
func decodeFragments(encoded [][]byte, earlier *Snapshot) ([]*pb.Fragment, error) {
	var known [][]byte
	if earlier != nil && earlier.encoded != nil {
		_, section, _ := manifestSection(earlier.encoded) // it has been decoded, or we made it
		known, _, _ = splitFragments(section)
	}
	fragments, at := make([]*pb.Fragment, len(encoded)), 0
	for i, data := range encoded {
		if at < len(known) && bytes.Equal(data, known[at]) {
			fragments[i], at = earlier.Fragments()[at], at+1
			continue
		}
		fragments[i] = &pb.Fragment{}
		if err := unmarshal(data, fragments[i]); err != nil {
			return nil, err
		}
		for at < len(known) && earlier.Fragments()[at].GetId() <= fragments[i].GetId() {
			at++
		}
	}
	return fragments, nil
}

// encodeManifest also sets the manifest's section offsets.
func encodeManifest(manifest *pb.Manifest, indices []*pb.Index, transaction []byte) ([]byte, error) {
	manifest.AuxDataOffset, manifest.IndexOffset, manifest.MovedTransactionOffset = 0, nil, nil
	var out []byte
	appendSection := func(section []byte) *uint64 {
		offset := uint64(len(out))
		out = append(binary.LittleEndian.AppendUint32(out, uint32(len(section))), section...)
		return &offset
	}
	if len(indices) > 0 {
		section, err := proto.Marshal(&pb.IndexSection{Indices: indices})
		if err != nil {
			return nil, err
		}
		manifest.IndexOffset = appendSection(section)
	}
	manifest.TransactionOffset = appendSection(transaction)
	section, err := proto.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	offset := appendSection(section)
	out = binary.LittleEndian.AppendUint64(out, *offset)
	return append(append(out, 0, 0, 2, 0), manifestMagic...), nil
}
