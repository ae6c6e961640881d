package lance

import (
	"encoding/binary"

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

func decodeManifest(data []byte) (*pb.Manifest, []*pb.Index, error) {
	end := len(data) - manifestFooterSize
	if !HasManifestFooter(data) {
		return nil, nil, fault.Corruptf("it does not end in a Lance footer")
	}
	body := data[:end]
	manifest := &pb.Manifest{}
	last, err := decodeSection(body, binary.LittleEndian.Uint64(data[end:]), manifest)
	if err != nil {
		return nil, nil, err
	}
	if last != len(body) {
		return nil, nil, fault.Corruptf("its length does not match its footer")
	}
	section := &pb.IndexSection{}
	if manifest.IndexOffset != nil {
		if _, err := decodeSection(body, manifest.GetIndexOffset(), section); err != nil {
			return nil, nil, err
		}
	}
	return manifest, section.GetIndices(), nil
}

func decodeSection(body []byte, offset uint64, m proto.Message) (end int, err error) {
	if len(body) < 4 || offset > uint64(len(body)-4) {
		return 0, fault.Corruptf("a section starts beyond its end")
	}
	start := int(offset) + 4
	end = start + int(binary.LittleEndian.Uint32(body[offset:]))
	if end > len(body) {
		return 0, fault.Corruptf("a section runs beyond its end")
	}
	if err := proto.Unmarshal(body[start:end], m); err != nil {
		return 0, fault.Corruptf("%w", err)
	}
	return end, nil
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
