package file

import (
	"slices"
	"sync"

	"lancekeeper/internal/lance/encoding"
)

// A page's worth of memory is handed from file to file, as growing it anew for
// each costs more than encoding it.
var (
	batches  = sync.Pool{New: func() any { return &encoding.Batch{} }}
	encoders = sync.Pool{New: func() any { return &encoding.Encoder{} }}
)

// fullPage is a leaf's rows that wait to be encoded and written. Any goroutine may encode them.
type fullPage struct {
	leaf  *leafWriter
	batch *encoding.Batch
	done  chan struct{} // closed once the fields below are set

	encoder *encoding.Encoder // which owns their memory
	encoded []encoding.EncodedPage
	err     error
}

// pageQueue holds the full pages that are not written yet, oldest first.
type pageQueue struct {
	waiting   []*fullPage
	limit     int // 0 unless encoding is shared
	unclaimed chan *fullPage
}

const mostWaitingPages = 64

// ShareEncoding lets up to n full pages wait for calls of EncodePages, instead
// of being encoded inside Append.
func (w *Writer) ShareEncoding(n int) { w.queue.limit = min(n, mostWaitingPages) }

// EncodePages encodes the pages that wait. It may be called at any time,
// from any goroutine. Later calls of Append or Close write them.
func (w *Writer) EncodePages() {
	for w.encodeOnePage() {
	}
}

func (w *Writer) encodeOnePage() bool {
	select {
	case page := <-w.queue.unclaimed:
		page.encode(w.version)
		return true
	default:
		return false
	}
}

func (p *fullPage) encode(version Version) {
	defer close(p.done)
	p.err = errEncoderPanicked // what a goroutine that waits for the page gets then
	p.encoder = encoders.Get().(*encoding.Encoder)
	p.encoder.Is22, p.encoder.History = version == V22, &p.leaf.history
	p.encoded, p.err = p.encoder.Encode(p.leaf.shape, p.batch)
}

// queuePage takes a leaf's batch, and gives it an empty one.
func (w *Writer) queuePage(leaf *leafWriter) error {
	page := &fullPage{leaf: leaf, batch: leaf.batch, done: make(chan struct{})}
	w.queue.waiting = append(w.queue.waiting, page)
	w.queue.unclaimed <- page
	err := w.writePages(w.queue.limit)
	leaf.batch = batches.Get().(*encoding.Batch)
	return err
}

// writePages writes the pages that are encoded, and others until at most keep wait.
func (w *Writer) writePages(keep int) error {
	q := &w.queue
	for {
		// Only a leaf's own pages keep their order, so a slow one holds up no other leaf.
		for i := 0; i < len(q.waiting); {
			page := q.waiting[i]
			if !page.isEncoded() || slices.ContainsFunc(q.waiting[:i], func(p *fullPage) bool { return p.leaf == page.leaf }) {
				i++
				continue
			}
			if err := w.writePage(page); err != nil {
				return err
			}
			q.waiting = slices.Delete(q.waiting, i, i+1)
		}
		if len(q.waiting) <= keep {
			return nil
		}
		if !w.encodeOnePage() {
			<-q.waiting[0].done
		}
	}
}

func (p *fullPage) isEncoded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (w *Writer) writePage(page *fullPage) error {
	if page.err != nil {
		return page.err
	}
	for _, p := range page.encoded {
		if err := w.addPage(page.leaf, p.Rows, w.directEncoding(pageLayoutURL, w.marshal(p.Layout)), p.Buffers); err != nil {
			return err
		}
	}
	page.batch.Reset()
	batches.Put(page.batch)
	encoders.Put(page.encoder)
	return nil
}
