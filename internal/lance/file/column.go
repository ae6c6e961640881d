package file

import (
	"fmt"
	"sort"

	"lancekeeper/internal/lance/encoding"
)

// columnReader reads one leaf column across its pages.
type columnReader struct {
	file    *Reader
	shape   *encoding.Shape
	pages   []*encoding.Page
	starts  []int64 // the first row of each page, then the row count
	items   int64   // of all its lists, if it is a list's column in format 2.0
	current int     // the only page that may hold memory
	// allValid stands in for the pages of an empty struct, which Lance cannot store a null of.
	allValid bool
	// The string bytes and rows of the last read size the next one.
	lastBytes, lastRows int
}

// maxReserve bounds what is allocated in advance, since a damaged file can claim any size.
const maxReserve = 64 << 20

func emptyStructColumn(file *Reader, shape *encoding.Shape, rows int64) *columnReader {
	return &columnReader{file: file, shape: shape, starts: []int64{rows}, allValid: true}
}

// read returns a batch with memory of its own.
func (c *columnReader) read(start int64, n int) (*encoding.Batch, error) {
	if c.allValid {
		return &encoding.Batch{Entries: n, Values: encoding.Values{Len: n}}, nil
	}
	batch := c.reserve(n)
	end := start + int64(n)
	for i := sort.Search(len(c.pages), func(i int) bool { return c.starts[i+1] > start }); start < end; i++ {
		if i != c.current {
			c.pages[c.current].Unload()
			c.current = i
		}
		stop := min(end, c.starts[i+1])
		if err := c.pages[i].Read(batch, start-c.starts[i], stop-c.starts[i]); err != nil {
			return nil, fmt.Errorf("page %d: %w", i, err)
		}
		start = stop
	}
	c.lastBytes, c.lastRows = len(batch.Data), n
	return batch, nil
}

// rowBytes estimates the decoded size of a row in the heaviest page.
func (c *columnReader) rowBytes() int64 {
	heaviest := blankBytes(c.shape)
	for _, page := range c.pages {
		heaviest = max(heaviest, page.RowBytes())
	}
	return heaviest
}

func blankBytes(s *encoding.Shape) int64 { return int64(max(1, s.ValueBytes(), s.OffsetBytes)) }

func (c *columnReader) reserve(rows int) *encoding.Batch {
	batch, size := &encoding.Batch{}, rows*c.shape.ValueBytes()
	if c.shape.Kind == encoding.Variable {
		batch.Ends = make([]int64, 0, min(rows, maxReserve/8))
		if c.lastRows > 0 {
			const headroom = 1.125
			size = int(headroom * float64(c.lastBytes) * min(float64(rows)/float64(c.lastRows), 1))
		}
	}
	batch.Data = make([]byte, 0, min(size, maxReserve))
	return batch
}
