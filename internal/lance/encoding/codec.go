package encoding

import (
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A codec has up to three forms: in a mini-block chunk, as a block (levels and
// dictionaries), and for one value of a full-zip page. Each form is checked
// against the column's shape once, when the page is opened. A decoder checks
// its input against the count before it allocates.

// chunkDecoder appends the n values that a chunk's buffers hold.
type chunkDecoder struct {
	buffers   int
	expansion int // the most bytes of a string that one stored byte yields
	decode    func(dst *Values, buffers [][]byte, n int) error
}

// blockDecoder appends the n values that one buffer holds.
type blockDecoder func(dst *Values, src []byte, n int) error

func newChunkDecoder(codec *pb.Codec, s *Shape) (chunkDecoder, error) {
	switch kind := codec.GetKind().(type) {
	case *pb.Codec_Flat_, *pb.Codec_FixedSizeList_:
		f, err := parseFlat(codec, s)
		if err != nil {
			return chunkDecoder{}, err
		}
		return chunkDecoder{f.buffers(), 1, f.decode}, nil
	case *pb.Codec_InlineBitpacking_:
		decode, err := newBlockDecoder(codec, s)
		return chunkDecoder{1, 1, func(dst *Values, buffers [][]byte, n int) error {
			return decode(dst, buffers[0], n)
		}}, err
	case *pb.Codec_Rle_:
		return chunkDecoder{2, 1, func(dst *Values, buffers [][]byte, n int) error {
			return decodeRuns(dst, buffers[0], buffers[1], s.ItemBytes, n)
		}}, checkRuns(kind.Rle, s)
	case *pb.Codec_ByteStreamSplit_:
		return newSplitChunkDecoder(kind.ByteStreamSplit, s)
	case *pb.Codec_PackedStruct_:
		return newPackedChunkDecoder(kind.PackedStruct, s)
	case *pb.Codec_General_:
		return newCompressedChunkDecoder(kind.General, s)
	case *pb.Codec_Variable_:
		return newStringChunkDecoder(codec, s, nil)
	case *pb.Codec_Fsst_:
		table, err := parseFSST(kind.Fsst.GetSymbolTable())
		if err != nil {
			return chunkDecoder{}, err
		}
		return newStringChunkDecoder(kind.Fsst.GetValues(), s, table)
	}
	return chunkDecoder{}, refuse(codec)
}

// newCompressedChunkDecoder expands a chunk's first buffer, the only compressed one.
func newCompressedChunkDecoder(general *pb.Codec_General, s *Shape) (chunkDecoder, error) {
	expand, err := newDecompressor(general.GetCompression())
	if err != nil {
		return chunkDecoder{}, err
	}
	if general.GetValues().GetGeneral() != nil {
		return chunkDecoder{}, fault.Unsupportedf("compression inside compression")
	}
	inner, err := newChunkDecoder(general.GetValues(), s)
	var plain []byte
	return chunkDecoder{inner.buffers, inner.expansion * highRatio, func(dst *Values, buffers [][]byte, n int) (err error) {
		if plain, err = expand(plain[:0], buffers[0]); err != nil {
			return err
		}
		return inner.decode(dst, append([][]byte{plain}, buffers[1:]...), n)
	}}, err
}

func newStringChunkDecoder(codec *pb.Codec, s *Shape, table *fsstTable) (chunkDecoder, error) {
	size, err := offsetSize(codec, s)
	expansion := 1
	if table != nil && table.on {
		expansion = table.expansion()
	} else {
		table = nil
	}
	return chunkDecoder{1, expansion, func(dst *Values, buffers [][]byte, n int) error {
		return decodeStrings(dst, buffers[0], buffers[0], size, (n+1)*size, n, table)
	}}, err
}

func newBlockDecoder(codec *pb.Codec, s *Shape) (blockDecoder, error) {
	switch kind := codec.GetKind().(type) {
	case *pb.Codec_Flat_:
		f, err := parseFlat(codec, s)
		return func(dst *Values, src []byte, n int) error { return f.decode(dst, [][]byte{src}, n) }, err
	case *pb.Codec_InlineBitpacking_:
		if kind.InlineBitpacking.GetCompression() != nil {
			return nil, fault.Unsupportedf("buffer compression inside bit-packing")
		}
		return func(dst *Values, src []byte, n int) error {
			return decodeInlinePacked(dst, src, s.ItemBytes, n)
		}, checkWords(kind.InlineBitpacking.GetBits(), s)
	case *pb.Codec_OutOfLineBitpacking_:
		bits := kind.OutOfLineBitpacking.GetBits()
		width, err := flatBits(kind.OutOfLineBitpacking.GetValues())
		if err != nil {
			return nil, err
		}
		if width > bits {
			return nil, fault.Corruptf("words of %d bits packed into %d", bits, width)
		}
		return func(dst *Values, src []byte, n int) error {
			return decodeOutOfLinePacked(dst, src, s.ItemBytes, int(width), n)
		}, checkWords(bits, s)
	case *pb.Codec_Rle_:
		return func(dst *Values, src []byte, n int) error {
			return decodeRunBlock(dst, src, s.ItemBytes, n)
		}, checkRuns(kind.Rle, s)
	case *pb.Codec_Variable_:
		size, err := offsetSize(codec, s)
		return func(dst *Values, src []byte, n int) error { return decodeStringBlock(dst, src, size, n) }, err
	case *pb.Codec_General_:
		return newCompressedBlockDecoder(kind.General, s)
	}
	return nil, refuse(codec)
}

func newCompressedBlockDecoder(general *pb.Codec_General, s *Shape) (blockDecoder, error) {
	expand, err := newDecompressor(general.GetCompression())
	if err != nil {
		return nil, err
	}
	if general.GetValues().GetGeneral() != nil {
		return nil, fault.Unsupportedf("compression inside compression")
	}
	decode, err := newBlockDecoder(general.GetValues(), s)
	return func(dst *Values, src []byte, n int) error {
		plain, err := expand(nil, src)
		if err != nil {
			return err
		}
		return decode(dst, plain, n)
	}, err
}

// plausibleCount bounds the values in a block before they are allocated. No
// codec that a writer would choose comes near it.
func plausibleCount(count uint64, bytes int64) bool { return count <= 1<<16+1024*uint64(bytes) }

// wordShape is the shape of plain integers: levels and dictionary indices.
func wordShape(size int) *Shape { return &Shape{Kind: Fixed, ItemBytes: size} }

// holdsWords reports whether the values are scalars of 1, 2, 4 or 8 bytes.
func (s *Shape) holdsWords() bool {
	return s.Kind == Fixed && len(s.Dims) == 0 && isWordSize(s.ItemBytes)
}

func checkWords(bits uint64, s *Shape) error {
	if s.Kind != Fixed || len(s.Dims) > 0 || bits != uint64(8*s.ItemBytes) {
		return fault.Corruptf("words of %d bits do not fit the column's type", bits)
	}
	if !s.holdsWords() {
		return fault.Unsupportedf("packed words of %d bits", bits)
	}
	return nil
}

// refuse names a codec that we cannot decode where it stands.
func refuse(codec *pb.Codec) error {
	if codec == nil {
		return fault.Corruptf("an encoding is missing")
	}
	message := codec.ProtoReflect()
	if kind := message.WhichOneof(message.Descriptor().Oneofs().Get(0)); kind != nil {
		return fault.Unsupportedf("the %s encoding in this position", kind.Name())
	}
	return fault.Unsupportedf("an unknown encoding")
}
