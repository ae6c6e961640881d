package encoding

import (
	"math"
	"math/bits"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// Two levels place each entry in its row.
//
// The repetition level counts the lists that begin at the entry, so 0
// continues the innermost list and the highest level begins a row.
//
// The definition level says where the path to the leaf stops. A page numbers
// only the stops that its layers declare, from the leaf outward, null before
// empty. A Batch numbers all of them, so that it can span pages.

// Valid is the definition of an entry that has a non-null value.
const Valid uint16 = 0

// NullAt is the definition of a null at a layer, counted from the leaf.
func NullAt(layer int) uint16 { return uint16(2*layer + 1) }

// EmptyAt is the definition of an empty list at a layer.
func EmptyAt(layer int) uint16 { return uint16(2*layer + 2) }

// ListsWithin counts the lists at a layer and inside it: the repetition level
// at which a new element of that layer begins.
func (s *Shape) ListsWithin(layer int) uint16 {
	var lists uint16
	for _, l := range s.Layers[:layer+1] {
		if l.List {
			lists++
		}
	}
	return lists
}

// rowLevel is the repetition level that begins a row.
func (s *Shape) rowLevel() uint16 { return s.ListsWithin(len(s.Layers) - 1) }

// MaxDefReaching is the highest definition whose entry has a slot in a layer.
// A null struct leaves slots in its children; a null or empty list does not.
func (s *Shape) MaxDefReaching(layer int) uint16 {
	for layer+1 < len(s.Layers) && !s.Layers[layer+1].List {
		layer++
	}
	return EmptyAt(layer)
}

// valuesIn counts the entries in [from, to) that have a value slot.
func (s *Shape) valuesIn(b *Batch, from, to int) int {
	values := to - from
	if len(b.Rep) > 0 && from < len(b.Def) {
		limit := s.MaxDefReaching(0)
		for _, def := range b.Def[from:min(to, len(b.Def))] {
			if def > limit {
				values--
			}
		}
	}
	return values
}

// skipRows returns the first entry of the row that lies the given number of
// row beginnings after entry from, or len(rep).
func skipRows(rep []uint16, rowLevel uint16, from int, rows int64) int {
	for i := from; i < len(rep); i++ {
		if rep[i] == rowLevel {
			if rows == 0 {
				return i
			}
			rows--
		}
	}
	return len(rep)
}

func countRows(rep []uint16, rowLevel uint16) (rows int64) {
	for _, level := range rep {
		if level == rowLevel {
			rows++
		}
	}
	return rows
}

// defTable maps a page's definition levels to those of a Batch.
type defTable []uint16

func newDefTable(s *Shape, layers []pb.Layer) (defTable, error) {
	if len(layers) != len(s.Layers) {
		return nil, fault.Corruptf("the page has %d layers of nesting and its field %d", len(layers), len(s.Layers))
	}
	table := defTable{Valid}
	for i, layer := range layers {
		list := true
		switch layer {
		case pb.Layer_ALL_VALID_ITEM:
			list = false
		case pb.Layer_NULLABLE_ITEM:
			list, table = false, append(table, NullAt(i))
		case pb.Layer_ALL_VALID_LIST:
		case pb.Layer_NULLABLE_LIST:
			table = append(table, NullAt(i))
		case pb.Layer_EMPTYABLE_LIST:
			table = append(table, EmptyAt(i))
		case pb.Layer_NULL_AND_EMPTY_LIST:
			table = append(table, NullAt(i), EmptyAt(i))
		default:
			return nil, fault.Unsupportedf("layer kind %d", layer)
		}
		if list != s.Layers[i].List {
			return nil, fault.Corruptf("the page and its field disagree on whether layer %d is a list", i)
		}
	}
	return table, nil
}

// translate rewrites a page's levels in place.
func (t defTable) translate(levels []uint16) error {
	for i, level := range levels {
		if int(level) >= len(t) {
			return fault.Corruptf("definition level %d is above the page's highest, %d", level, len(t)-1)
		}
		levels[i] = t[level]
	}
	return nil
}

// pageLevels is the definitions of a Batch as a page stores them.
type pageLevels struct {
	layers []pb.Layer
	def    []uint16 // one an entry, or nil if maxDef is 0
	maxDef uint16
}

// numberLevels declares the stops that b uses and renumbers its definitions.
func numberLevels(s *Shape, b *Batch) pageLevels {
	used := make([]bool, EmptyAt(len(s.Layers)))
	for _, def := range b.Def {
		used[def] = true
	}
	var p pageLevels
	number := make([]uint16, len(used))
	declare := func(def uint16) {
		p.maxDef++
		number[def] = p.maxDef
	}
	for i, layer := range s.Layers {
		null, empty := used[NullAt(i)], used[EmptyAt(i)]
		// Lance miscounts the slots of a struct around a list if the list is
		// declared all valid, or if the struct is so in only some pages.
		if layer.List {
			empty = empty || slices.ContainsFunc(s.Layers[i:], func(l Layer) bool { return !l.List })
		} else if s.ListsWithin(i) > 0 {
			null = null || layer.Nullable
		}
		if null {
			declare(NullAt(i))
		}
		if empty {
			declare(EmptyAt(i))
		}
		p.layers = append(p.layers, layerKind(layer.List, null, empty))
	}
	if p.maxDef > 0 {
		p.def = make([]uint16, b.Entries)
		for i, def := range b.Def {
			p.def[i] = number[def]
		}
	}
	return p
}

// misreadWhenZipped reports whether LanceDB 0.38 would return wrong values from
// a full-zip page. It expects a value slot for as many levels as there are
// nullable items and structs, counting even those outside the innermost list.
func (p pageLevels) misreadWhenZipped(s *Shape) bool {
	var withSlot, expected uint16
	for i, layer := range p.layers {
		if layer != pb.Layer_NULLABLE_ITEM {
			continue
		}
		if expected++; s.ListsWithin(i) == 0 {
			withSlot++
		}
	}
	return expected > withSlot &&
		slices.ContainsFunc(p.def, func(def uint16) bool { return def > withSlot && def <= expected })
}

func layerKind(list, null, empty bool) pb.Layer {
	switch {
	case null && empty:
		return pb.Layer_NULL_AND_EMPTY_LIST
	case empty:
		return pb.Layer_EMPTYABLE_LIST
	case list && null:
		return pb.Layer_NULLABLE_LIST
	case list:
		return pb.Layer_ALL_VALID_LIST
	case null:
		return pb.Layer_NULLABLE_ITEM
	}
	return pb.Layer_ALL_VALID_ITEM
}

// levelDecoder appends n levels from one buffer.
type levelDecoder func(dst []uint16, src []byte, n int) ([]uint16, error)

// newLevelDecoder returns nil for an absent codec.
func newLevelDecoder(codec *pb.Codec) (levelDecoder, error) {
	if codec == nil {
		return nil, nil
	}
	decode, err := newBlockDecoder(codec, wordShape(2))
	if err != nil {
		return nil, err
	}
	return func(dst []uint16, src []byte, n int) ([]uint16, error) {
		levels := Values{Data: bytesOf(dst[:cap(dst)])[:2*len(dst)]}
		err := decode(&levels, src, n)
		return wordsOf[uint16](levels.Data), err
	}, nil
}

// levelStream is the repetition or definition levels of a page, to be stored
// as runs or bit-packed.
type levelStream struct {
	levels []uint16
	width  int
	asRuns bool
}

func (e *Encoder) newLevelStream(levels []uint16, highest uint16) levelStream {
	l := levelStream{levels: levels, width: bits.Len16(highest)}
	const bitsPerRun = 24
	// Runs must win clearly, as each chunk adds a header and cuts one in two.
	runs, mostRuns := len(levels)/math.MaxUint8, len(levels)*l.width/bitsPerRun*3/4
	for i := 1; e.Is22 && i < len(levels) && runs < mostRuns; i++ {
		if levels[i] != levels[i-1] {
			runs++
		}
	}
	l.asRuns = e.Is22 && runs < mostRuns
	return l
}

func (l levelStream) codec() *pb.Codec {
	if l.asRuns {
		return runCodec(2)
	}
	return &pb.Codec{Kind: &pb.Codec_OutOfLineBitpacking_{
		OutOfLineBitpacking: &pb.Codec_OutOfLineBitpacking{Bits: 16, Values: flatCodec(l.width)},
	}}
}

func (l levelStream) appendBlock(dst []byte, from, to int) []byte {
	words := bytesOf(l.levels[from:to])
	if !l.asRuns {
		return appendOutOfLinePacked(dst, words, 2, l.width)
	}
	var r runs
	r.add(words, 2)
	return append(append(le.AppendUint64(dst, uint64(len(r.words))), r.words...), r.lengths...)
}
