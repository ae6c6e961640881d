package encoding

import (
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// BlobMembers are the sizes of the members of a blob's descriptor, a packed
// struct of kind, position, size, id and URI.
var BlobMembers = []int{1, 8, 8, 4, 0}

// A blob of version 1 is a packed position and size in the data file. A null
// has the size 0 and a position other than 0: 1 in format 2.0, and its
// definition level << 16 in 2.1. We read it as a descriptor of kind 0.
type oldBlobPage struct {
	*Page
	defOf func(position uint64) (uint16, bool)
	pairs Batch
}

var pairShape = &Shape{Kind: Variable, OffsetBytes: 8, Members: []int{8, 8}, Layers: []Layer{{}}}

func openOldBlobs(info pageInfo, d *pb.BlobLayout) (layout, error) {
	if !info.shape.Blob || info.shape.rowLevel() > 0 {
		return nil, fault.Unsupportedf("the blob layout in this field")
	}
	pairs, err := OpenPage(d.GetDescriptions(), pairShape, info.rows, info.buffers)
	return &oldBlobPage{Page: pairs, defOf: func(position uint64) (uint16, bool) {
		if level := position >> 16; position&0xffff == 0 && level < uint64(len(info.defs)) {
			return info.defs[level], true
		}
		return 0, false
	}}, err
}

func (p *oldBlobPage) Read(dst *Batch, from, to int64) error {
	p.pairs.Reset()
	if err := p.Page.Read(&p.pairs, from, to); err != nil {
		return err
	}
	for i := range p.pairs.Len {
		pair, def := p.pairs.bytesAt(i), Valid
		if len(pair) != 16 {
			return fault.Corruptf("a blob has no position")
		}
		if position := le.Uint64(pair); position != 0 && le.Uint64(pair[8:]) == 0 {
			var ok bool
			if def, ok = p.defOf(position); !ok {
				return fault.Corruptf("an empty blob has the position %d", position)
			}
		}
		dst.AppendEntries(1, def, 0, 0)
		dst.Data = le.AppendUint64(append(append(dst.Data, 0), pair...), 0) // no id, no URI
		dst.endValue()
	}
	return nil
}
