package encoding

import (
	"math"
	"math/bits"

	"lancekeeper/internal/lance/pb"
)

const (
	// maxChunkBytes is the limit of 2.1; we keep to it in 2.2 as well.
	maxChunkBytes = 32 << 10
	// A reader decodes a whole chunk to take one row, so chunks stay small.
	targetChunkBytes = 8 << 10
	maxChunkValues   = 4096
)

// chunkEncoder is the codec chosen for the values of one page.
type chunkEncoder struct {
	codec   *pb.Codec
	buffers int
	bytes   int // of all the values, roughly
	// span gives the capacity of a chunk that starts at a value: a power of two, at least 2.
	span func(from int) int
	// appendBuffer appends buffer i of the chunk of values [from, to).
	appendBuffer func(dst []byte, i, from, to int) []byte
}

func chooseChunkEncoder(stored storedValues) chunkEncoder {
	s, v := stored.shape, stored.Values
	if s.Kind == Variable {
		return stringChunks(stored)
	}
	if s.holdsWords() {
		packed := packedChunks(s, v)
		if runs := runChunks(s, v); runs.bytes < min(packed.bytes, len(v.Data)) {
			return runs
		} else if packed.bytes < len(v.Data) {
			return packed
		}
	}
	f := chooseFlat(s, v)
	span := maxChunkValues
	for span > 2 && span*f.valueBytes() > targetChunkBytes {
		span /= 2
	}
	return chunkEncoder{
		codec: f.codec(), buffers: f.buffers(), bytes: len(v.Data),
		span:         func(int) int { return span },
		appendBuffer: func(dst []byte, i, from, to int) []byte { return f.appendBuffer(dst, v, i, from, to) },
	}
}

func stringChunks(stored storedValues) chunkEncoder {
	s, v, target := stored.shape, stored.Values, targetChunkBytes
	if stored.wrap != nil {
		target /= 2 // taking a row expands the whole chunk too
	}
	return chunkEncoder{
		codec: stored.stringCodec(), buffers: 1, bytes: len(v.Data) + v.Len*s.OffsetBytes,
		span: func(from int) int {
			span := maxChunkValues
			for ; span > 2; span /= 2 {
				to := min(from+span, v.Len)
				if int(v.start(to)-v.start(from))+(to-from)*s.OffsetBytes <= target {
					break
				}
			}
			return span
		},
		appendBuffer: func(dst []byte, _, from, to int) []byte {
			return appendStringChunk(dst, v, s.OffsetBytes, from, to)
		},
	}
}

func packedChunks(s *Shape, v *Values) chunkEncoder {
	size, total := s.ItemBytes, 0
	widths := make([]int, ceilDiv(v.Len, groupLen))
	for i := range widths {
		widths[i] = bitWidth(v.Data[i*groupLen*size:min((i+1)*groupLen, v.Len)*size], size)
		total += 2*chunkAlignment + packedBytes(widths[i])
	}
	return chunkEncoder{
		codec: &pb.Codec{Kind: &pb.Codec_InlineBitpacking_{
			InlineBitpacking: &pb.Codec_InlineBitpacking{Bits: uint64(8 * size)},
		}},
		buffers: 1,
		bytes:   total,
		span:    func(int) int { return groupLen },
		appendBuffer: func(dst []byte, _, from, to int) []byte {
			width := widths[from/groupLen]
			return appendPacked(appendUint(dst, size, uint64(width)), v.Data[from*size:to*size], size, width)
		},
	}
}

func (e *Encoder) encodeMiniBlock(s *Shape, b *Batch, stored storedValues, levels pageLevels) (EncodedPage, error) {
	values, sizeBytes := chooseChunkEncoder(stored), chunkSizeBytes(e.Is22)
	d := &pb.MiniBlockLayout{
		Values: values.codec, ValueBuffers: uint64(values.buffers), Layers: levels.layers,
		Items: uint64(b.Len), HasLargeChunk: e.Is22,
	}
	var streams []levelStream
	if len(b.Rep) > 0 {
		rep := e.newLevelStream(b.Rep, s.rowLevel())
		streams, d.Rep, d.RepetitionIndexDepth = append(streams, rep), rep.codec(), 1
	}
	if levels.maxDef > 0 {
		def := e.newLevelStream(levels.def, levels.maxDef)
		streams, d.Def = append(streams, def), def.codec()
	}

	var words, rowIndex []byte
	// Room for the usual case at once: growing by steps would copy the page several times.
	e.data = e.data[:0]
	if cap(e.data) < values.bytes+values.bytes/32 {
		e.data = make([]byte, 0, values.bytes+values.bytes/4)
	}
	for value, entry := 0, 0; value < b.Len; {
		span := values.span(value)
		valueEnd, entryEnd, log := b.Len, b.Entries, 0
		if value+span < b.Len {
			valueEnd, entryEnd, log = value+span, skipValues(s, b, entry, span), bits.TrailingZeros(uint(span))
		}
		start := len(e.data)
		e.appendChunk(streams, values, entry, entryEnd, value, valueEnd)
		size := len(e.data) - start
		if size > maxChunkBytes || entryEnd-entry > math.MaxUint16 {
			return EncodedPage{}, errChunkOverflow
		}
		words = appendUint(words, sizeBytes, uint64((size/chunkAlignment-1)<<4|log))
		if len(b.Rep) > 0 {
			rowIndex = appendRowIndex(rowIndex, b.Rep, s.rowLevel(), entry, entryEnd)
		}
		value, entry = valueEnd, entryEnd
	}
	page := EncodedPage{
		Layout:  &pb.PageLayout{Layout: &pb.PageLayout_MiniBlock{MiniBlock: d}},
		Buffers: [][]byte{words, e.data},
	}
	if items := stored.items; items != nil {
		var block []byte
		d.Dictionary, block = e.encodeItems(s, items)
		d.DictionaryItems, page.Buffers = uint64(items.Len), append(page.Buffers, block)
	}
	if rowIndex != nil {
		page.Buffers = append(page.Buffers, rowIndex)
	}
	return page, nil
}

func (e *Encoder) appendChunk(streams []levelStream, values chunkEncoder, entry, entryEnd, value, valueEnd int) {
	sizeBytes, start := chunkSizeBytes(e.Is22), len(e.data)
	data := padTo(e.data, start+roundUp(2+2*len(streams)+sizeBytes*values.buffers, chunkAlignment))
	if len(streams) > 0 {
		le.PutUint16(data[start:], uint16(entryEnd-entry))
	}
	// A size that exceeds a u16 also makes the chunk too large, and is never stored.
	sizeAt := start + 2
	finish := func(begin, fieldBytes int) {
		le.PutUint16(data[sizeAt:], uint16(len(data)-begin))
		data, sizeAt = padTo(data, roundUp(len(data), chunkAlignment)), sizeAt+fieldBytes
	}
	for _, stream := range streams {
		begin := len(data)
		data = stream.appendBlock(data, entry, entryEnd)
		finish(begin, 2)
	}
	for i := range values.buffers {
		begin := len(data)
		data = values.appendBuffer(data, i, value, valueEnd)
		finish(begin, sizeBytes)
	}
	e.data = data
}

// skipValues returns the entry just after the n-th value slot from entry.
func skipValues(s *Shape, b *Batch, entry, n int) int {
	if len(b.Rep) == 0 {
		return entry + n
	}
	for limit := s.MaxDefReaching(0); n > 0; entry++ {
		if b.DefAt(entry) <= limit {
			n--
		}
	}
	return entry
}

// appendRowIndex describes the chunk of entries [from, to).
func appendRowIndex(dst []byte, rep []uint16, rowLevel uint16, from, to int) []byte {
	var ended, leftOver uint64
	for i := from; i < to; i++ {
		leftOver++
		if i+1 == len(rep) || rep[i+1] == rowLevel {
			ended, leftOver = ended+1, 0
		}
	}
	return le.AppendUint64(le.AppendUint64(dst, ended), leftOver)
}
