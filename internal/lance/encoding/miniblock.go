package encoding

import (
	"sort"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// A mini-block page cuts its values into chunks that are decoded whole.
//
//	buffers:     chunk words, chunks, [dictionary], [repetition index]
//	chunk word:  (bytes/8 - 1) << 4 | log2(values)
//	chunk:       | entries: u16 | [rep size: u16] | [def size: u16] | value buffer sizes |
//	             | [rep] | [def] | value buffers |        each part padded to 8
//	rep index:   | rows that end in the chunk: u64 | entries left over: u64 |  a chunk
//
// Chunk words and value buffer sizes are u16 in 2.1 and u32 in 2.2. The last
// chunk holds the remaining values, whatever its word says. Entries are 0 when
// there are no levels.
type miniBlockPage struct {
	pageInfo
	items      int64
	sizeBytes  int
	rep, def   levelDecoder
	values     chunkDecoder
	dictionary *dictionary
	loaded     *miniBlockState
}

const (
	chunkAlignment = 8
	// readAhead bounds the chunk bytes that are fetched at once.
	readAhead = 1 << 20
)

// chunkStart locates a chunk; one more follows the last chunk.
type chunkStart struct {
	offset, value int64
	rowsEnded     int64 // before this chunk
	rowsBegun     int64 // one more than rowsEnded if the chunk continues a row
}

type miniBlockState struct {
	starts     []chunkStart
	dictionary *Values
	// window holds the stored bytes of the chunks [windowFrom, windowTo).
	window               []byte
	windowFrom, windowTo int
	// chunk is the decoded form of chunk number current. With a dictionary
	// its values are still indices.
	chunk   Batch
	current int
	parts   [][]byte
}

func chunkSizeBytes(large bool) int {
	if large {
		return 4
	}
	return 2
}

func openMiniBlock(info pageInfo, d *pb.MiniBlockLayout) (_ layout, err error) {
	p := &miniBlockPage{pageInfo: info, items: int64(d.GetItems()), sizeBytes: chunkSizeBytes(d.GetHasLargeChunk())}
	lists, buffers, stored := info.shape.rowLevel() > 0, 2, info.shape
	if d.GetDictionary() != nil {
		buffers++
	}
	if lists {
		buffers++
	}
	switch depth := d.GetRepetitionIndexDepth(); {
	case depth > 1:
		return nil, fault.Unsupportedf("a repetition index of depth %d", depth)
	case len(info.buffers) != buffers || lists != (depth == 1) || lists != (d.GetRep() != nil):
		return nil, fault.Corruptf("the buffers of a mini-block page do not match its field")
	case d.GetItems() > maxEntries || (!lists && p.items != p.rows):
		return nil, fault.Corruptf("a page of %d rows with %d values", p.rows, d.GetItems())
	}
	if p.rep, err = newLevelDecoder(d.GetRep()); err != nil {
		return nil, err
	}
	if p.def, err = newLevelDecoder(d.GetDef()); err != nil {
		return nil, err
	}
	if d.GetDictionary() != nil {
		if p.dictionary, err = openDictionary(d, info.shape, info.buffers[2]); err != nil {
			return nil, err
		}
		stored = wordShape(p.dictionary.indexSize)
	}
	if p.values, err = newChunkDecoder(d.GetValues(), stored); err != nil {
		return nil, err
	}
	if d.GetValueBuffers() != uint64(p.values.buffers) {
		return nil, fault.Corruptf("chunks have %d value buffers, not %d", d.GetValueBuffers(), p.values.buffers)
	}
	return p, nil
}

func (p *miniBlockPage) load() (err error) {
	state := &miniBlockState{current: -1}
	if state.starts, err = p.loadChunkStarts(); err != nil {
		return err
	}
	if p.rep != nil {
		if err := p.loadRowIndex(state.starts); err != nil {
			return err
		}
	}
	if p.dictionary != nil {
		if state.dictionary, err = p.dictionary.load(); err != nil {
			return err
		}
	}
	p.loaded = state
	return nil
}

func (p *miniBlockPage) loadChunkStarts() ([]chunkStart, error) {
	words, err := p.buffers[0].ReadAll()
	if err != nil {
		return nil, err
	}
	chunks := len(words) / p.sizeBytes
	starts := make([]chunkStart, chunks+1)
	for i := range chunks {
		word := uintAt(words, p.sizeBytes, i)
		value := starts[i].value + 1<<(word&15)
		if i == chunks-1 {
			value = p.items
		}
		starts[i+1] = chunkStart{starts[i].offset + int64(word>>4+1)*chunkAlignment, value, value, value}
	}
	if chunks == 0 || starts[chunks-1].value >= p.items || starts[chunks].offset > p.buffers[1].Size {
		return nil, fault.Corruptf("%d chunks do not make a page of %d values in %d bytes", chunks, p.items, p.buffers[1].Size)
	}
	return starts, nil
}

func (p *miniBlockPage) loadRowIndex(starts []chunkStart) error {
	index, err := p.buffers[len(p.buffers)-1].ReadAll()
	if err != nil {
		return err
	}
	chunks := len(starts) - 1
	if len(index) != 16*chunks {
		return fault.Corruptf("a repetition index of %d bytes for %d chunks", len(index), chunks)
	}
	for i := range chunks {
		next := &starts[i+1]
		next.rowsEnded = starts[i].rowsEnded + int64(min(uintAt(index, 8, 2*i), maxEntries))
		next.rowsBegun = next.rowsEnded + int64(min(uintAt(index, 8, 2*i+1), 1))
		if next.rowsBegun < starts[i].rowsBegun || next.rowsBegun > p.rows {
			return fault.Corruptf("the repetition index is out of order at chunk %d", i)
		}
	}
	if starts[chunks].rowsEnded != p.rows {
		return fault.Corruptf("the repetition index has %d rows of %d", starts[chunks].rowsEnded, p.rows)
	}
	return nil
}

func (p *miniBlockPage) Read(dst *Batch, from, to int64) error {
	if p.loaded == nil {
		if err := p.load(); err != nil {
			return err
		}
	}
	state := p.loaded
	starts, chunk := state.starts, &state.chunk
	first := sort.Search(len(starts), func(i int) bool { return starts[i].rowsBegun > from }) - 1
	end := sort.Search(len(starts), func(i int) bool { return starts[i].rowsEnded >= to })
	for i := first; i < end; i++ {
		// A chunk that is wanted whole is decoded straight into dst.
		if p.dictionary == nil && starts[i].rowsEnded >= from && starts[i+1].rowsBegun <= to {
			if err := p.decodeChunk(i, end, &dst.Values); err != nil {
				return err
			}
			dst.appendLevels(chunk, 0, chunk.Entries)
			continue
		}
		if state.current != i {
			if err := p.decodeChunk(i, end, &chunk.Values); err != nil {
				return err
			}
			state.current = i
		}
		lo, hi := 0, chunk.Entries
		if i == first {
			lo = p.entryOfRow(from - starts[i].rowsBegun)
		}
		if i == end-1 {
			hi = p.entryOfRow(to - starts[i].rowsBegun)
		}
		dst.appendLevels(chunk, lo, hi)
		valueLo := p.shape.valuesIn(chunk, 0, lo)
		valueHi := valueLo + p.shape.valuesIn(chunk, lo, hi)
		if d := p.dictionary; d == nil {
			dst.appendRange(p.shape, &chunk.Values, valueLo, valueHi)
		} else if err := d.gather(&dst.Values, p.shape, state.dictionary, chunk.Data[valueLo*d.indexSize:valueHi*d.indexSize]); err != nil {
			return err
		}
	}
	return nil
}

// entryOfRow finds the row-th row that begins in the decoded chunk, or else its end.
func (p *miniBlockPage) entryOfRow(row int64) int {
	if p.rep == nil {
		return int(row)
	}
	return skipRows(p.loaded.chunk.Rep, p.shape.rowLevel(), 0, row)
}

// storedChunk returns the bytes of chunk i, fetching those before end with it.
func (p *miniBlockPage) storedChunk(i, end int) (_ []byte, err error) {
	state := p.loaded
	starts := state.starts
	if i < state.windowFrom || i >= state.windowTo {
		to := i + 1
		for to < end && starts[to+1].offset-starts[i].offset <= readAhead {
			to++
		}
		state.windowTo = 0
		if state.window, err = p.buffers[1].read(state.window, starts[i].offset, starts[to].offset); err != nil {
			return nil, err
		}
		state.windowFrom, state.windowTo = i, to
	}
	base := starts[state.windowFrom].offset
	return state.window[starts[i].offset-base : starts[i+1].offset-base], nil
}

// decodeChunk leaves the levels of chunk i in the page's state, and appends its values to dst.
func (p *miniBlockPage) decodeChunk(i, end int, dst *Values) error {
	state := p.loaded
	src, err := p.storedChunk(i, end)
	if err != nil {
		return err
	}
	parts, err := p.splitChunk(src)
	if err != nil {
		return err
	}
	chunk, values := &state.chunk, int(state.starts[i+1].value-state.starts[i].value)
	state.current = -1
	chunk.Reset()
	chunk.Entries = values
	if p.rep != nil || p.def != nil {
		chunk.Entries = int(le.Uint16(src))
	}
	if p.rep != nil {
		if chunk.Rep, err = p.rep(chunk.Rep, parts[0], chunk.Entries); err != nil {
			return err
		}
		if !p.matchesRowIndex(chunk.Rep, state.starts[i], state.starts[i+1]) {
			return fault.Corruptf("the levels of chunk %d contradict the repetition index", i)
		}
		parts = parts[1:]
	}
	if p.def != nil {
		if chunk.Def, err = p.def(chunk.Def, parts[0], chunk.Entries); err != nil {
			return err
		}
		if err := p.defs.translate(chunk.Def); err != nil {
			return err
		}
		parts = parts[1:]
	}
	if slots := p.shape.valuesIn(chunk, 0, chunk.Entries); slots != values {
		return fault.Corruptf("chunk %d has levels for %d of its %d values", i, slots, values)
	}
	return p.values.decode(dst, parts, values)
}

func (p *miniBlockPage) matchesRowIndex(rep []uint16, start, next chunkStart) bool {
	row := p.shape.rowLevel()
	return len(rep) > 0 && (rep[0] == row) == (start.rowsBegun == start.rowsEnded) &&
		countRows(rep, row) == next.rowsBegun-start.rowsBegun
}

// splitChunk returns the level buffers that are present, then the value buffers.
func (p *miniBlockPage) splitChunk(src []byte) ([][]byte, error) {
	levels := 0
	if p.rep != nil {
		levels++
	}
	if p.def != nil {
		levels++
	}
	at := roundUp(2+2*levels+p.sizeBytes*p.values.buffers, chunkAlignment)
	if at > len(src) {
		return nil, fault.Corruptf("a chunk of %d bytes has no room for its header", len(src))
	}
	parts := p.loaded.parts[:0]
	for i := range levels + p.values.buffers {
		var size int
		if i < levels {
			size = int(uintAt(src, 2, 1+i))
		} else {
			size = int(uintAt(src[2+2*levels:], p.sizeBytes, i-levels))
		}
		if size > len(src)-at {
			return nil, fault.Corruptf("a buffer of %d bytes overruns its chunk", size)
		}
		parts = append(parts, src[at:at+size])
		at += roundUp(size, chunkAlignment)
	}
	p.loaded.parts = parts
	return parts, nil
}

func (p *miniBlockPage) RowBytes() int64 {
	entries := max(p.items, p.rows)
	if p.shape.Kind != Variable {
		return p.rowBytes(entries, int64(p.shape.ValueBytes()), 0)
	}
	if p.dictionary == nil {
		return p.rowBytes(entries, 0, p.buffers[1].Size*int64(p.values.expansion))
	}
	// Every row may name the longest item, and only the dictionary tells its length.
	items, err := p.dictionary.load()
	if err != nil {
		return p.rowBytes(entries, p.dictionary.buffer.Size, 0) // Read reports the error.
	}
	return p.rowBytes(entries, longestValue(p.shape, items), 0)
}

func (p *miniBlockPage) Unload() { p.loaded = nil }
