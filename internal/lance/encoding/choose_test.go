package encoding

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

type pageCase struct {
	name   string
	shape  *Shape
	values *Values
	// want is in the page's description.
	want string
}

func pageCases() []pageCase {
	const n = 39_999
	random := rand.New(rand.NewPCG(5, 6))
	layers := []Layer{{Nullable: true}}
	text, words := &Shape{Kind: Variable, OffsetBytes: 4, Layers: layers}, &Shape{ItemBytes: 8, Layers: layers}
	each := func(s *Shape, n int, value func(i int) []byte) *Values {
		v := &Values{}
		for i := range n {
			if v.Data = append(v.Data, value(i)...); s.Kind == Variable {
				v.Ends = append(v.Ends, int64(len(v.Data)))
			}
		}
		v.Len = n
		return v
	}
	return []pageCase{
		{"noise", words, &Values{Len: n, Data: randomWords(random, n, 8, 64)}, "values:{flat"},
		{"small numbers", words, &Values{Len: n, Data: randomWords(random, n, 8, 20)}, "values:{inline_bitpacking"},
		{"runs", words, each(words, n, func(i int) []byte { return le.AppendUint64(nil, uint64(i/40)<<40) }), "values:{rle"},
		{"few numbers", words, each(words, n, func(int) []byte { return le.AppendUint64(nil, random.Uint64N(9)<<50) }), "dictionary:"},
		{"one number", words, each(words, n, func(int) []byte { return le.AppendUint64(nil, 7) }), "constant:"},
		{"one string", text, each(text, n, func(int) []byte { return []byte("same") }), "constant:"},
		{"one byte, cut unevenly", text, each(text, n, func(i int) []byte { return bytes.Repeat([]byte("a"), (i+1)%3) }), "dictionary:"},
		{"few strings", text, each(text, n, func(int) []byte { return fmt.Append(nil, "kind ", random.IntN(50)) }), "dictionary:"},
		{"text", text, randomText(random, n, 16), "values:{fsst"},
		{"digests", text, each(text, n, func(int) []byte { return randomWords(random, 4, 8, 64) }), "values:{variable"},
		{"long text", text, randomText(random, 500, 1000), "full_zip:{bits_per_offset:32items:500visible_items:500values:{fsst"},
		{"huge text", text, randomText(random, 20, 40_000), "scheme:ZSTD"},
	}
}

func (c pageCase) encode(t testing.TB, e *Encoder) EncodedPage {
	pages, err := e.Encode(c.shape, &Batch{Entries: c.values.Len, Values: *c.values})
	if err != nil || len(pages) != 1 {
		t.Fatal(len(pages), err)
	}
	return pages[0]
}

func (c pageCase) decode(t testing.TB, encoded EncodedPage, into *Batch) {
	var buffers []Buffer
	for _, buffer := range encoded.Buffers {
		buffers = append(buffers, Buffer{File: bytes.NewReader(buffer), Size: int64(len(buffer))})
	}
	page, err := OpenPage(encoded.Layout, c.shape, encoded.Rows, buffers)
	if into.Reset(); err == nil {
		err = page.Read(into, 0, encoded.Rows)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Real Lance reads all of these in the census of package file.
func TestEachPageGetsTheEncodingThatSuitsIt(t *testing.T) {
	e := &Encoder{Is22: true, History: &History{}} // one column whose data keeps changing
	for _, c := range pageCases() {
		t.Run(c.name, func(t *testing.T) {
			page := c.encode(t, e)
			if description := strings.Join(strings.Fields(page.Layout.String()), ""); !strings.Contains(description, c.want) {
				t.Errorf("%.200s lacks %s", description, c.want)
			}
			var back Batch
			if c.decode(t, page, &back); !bytes.Equal(back.Data, c.values.Data) || !slices.Equal(back.Ends, c.values.Ends) {
				t.Error("it reads back differently")
			}
		})
	}
}

func BenchmarkPages(b *testing.B) {
	for _, c := range pageCases() {
		e := &Encoder{Is22: true, History: &History{}}
		b.Run("encode/"+c.name, func(b *testing.B) {
			b.SetBytes(int64(len(c.values.Data)))
			for b.Loop() {
				c.encode(b, e)
			}
		})
		b.Run("decode/"+c.name, func(b *testing.B) {
			page, into := c.encode(b, e), &Batch{}
			b.SetBytes(int64(len(c.values.Data)))
			for b.Loop() {
				c.decode(b, page, into)
			}
		})
	}
}
