package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A request costs about as much time as a megabyte, while readers ask for a few
// kilobytes at a time, each depending on the last.
const (
	// tailBytes come with Open: all of a small file, and the metadata of most others.
	tailBytes = 128 << 10
	// chunkBytes is the most that one request of a stream fetches.
	chunkBytes = 1 << 20
	// unplannedChunkBytes is the same for reads outside any plan.
	unplannedChunkBytes = 512 << 10
	// gapBytes between two ranges are fetched too, to save a request.
	gapBytes = 64 << 10
	// aheadChunks is the most that is fetched ahead while a stream is read in order.
	aheadChunks = 3
	// keptChunks serve a reader that goes back and forth between the buffers of a page.
	keptChunks = 3
	// pieceBytes is the size of the parallel requests of a read too large to buffer.
	pieceBytes = 2 << 20
)

// object is a file that is open. Its readers share it, so workers that read
// alternate batches of one column fetch each byte once.
type object struct {
	store *ObjectStore
	name  string
	size  int64
	tag   string
	tail  []byte
	users int // under the store's lock

	mu     sync.Mutex
	chunks map[Range]*chunk
}

type chunk struct {
	Range
	users  int // under the object's lock
	cancel func()
	done   chan struct{} // closed once data and err are set
	data   []byte
	err    error
}

// Open implements Store.
func (s *ObjectStore) Open(ctx context.Context, name string) (File, error) {
	return s.openTail(ctx, name, tailBytes)
}

func (s *ObjectStore) openTail(ctx context.Context, name string, tail uint64) (File, error) {
	s.mu.Lock()
	o := s.open[name]
	if o != nil {
		o.users++
	}
	s.mu.Unlock()
	if o == nil {
		o = &object{store: s, name: name, users: 1, chunks: map[Range]*chunk{}}
		if err := o.fetchTail(ctx, int64(tail)); err != nil {
			return nil, err
		}
		s.mu.Lock()
		s.open[name] = cmp.Or(s.open[name], o)
		s.mu.Unlock()
	}
	f := &objectFile{object: o, ctx: ctx}
	f.unplanned = &stream{file: f}
	return f, nil
}

func (o *object) fetchTail(ctx context.Context, tail int64) error {
	receive := func(d download) (err error) {
		o.size, o.tag = d.length, d.tag
		if _, total, isPart := strings.Cut(d.contentRange, "/"); isPart {
			o.size, err = strconv.ParseInt(total, 10, 64)
		}
		if err != nil || d.length < 0 || d.length != min(o.size, tail) {
			return errWrongRange
		}
		o.tail = make([]byte, d.length)
		return d.readInto(o.tail)
	}
	err := o.store.get(ctx, o.name, fmt.Sprintf("bytes=-%d", tail), "", receive)
	// Stores refuse the range for an empty file, and some for any shorter file.
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return o.store.get(ctx, o.name, "", "", receive)
	}
	return err
}

type taggedFile struct {
	name, tag string
	data      []byte
}

func (s *ObjectStore) remember(f taggedFile) {
	if path.Dir(f.name) == versionsDir && f.tag != "" {
		s.manifest.Store(&f)
	}
}

// ReadTagged is ReadAll for a file whose tag a listing has just told. It needs
// no request for the manifest that was last read or put.
func (s *ObjectStore) ReadTagged(ctx context.Context, name, tag string) (data []byte, err error) {
	if known := s.manifest.Load(); known != nil && known.name == name && known.tag == tag {
		return known.data, nil
	}
	var size int64
	err = s.get(ctx, name, "", "", func(d download) error {
		if size, tag = d.length, d.tag; size > MostWholeBytes {
			return nil
		}
		if size < 0 {
			return errWrongRange
		}
		data = make([]byte, size)
		return d.readInto(data)
	})
	if err != nil {
		return nil, err
	}
	if size > MostWholeBytes {
		return nil, fmt.Errorf("%s has %d bytes: %w", name, size, ErrTooLarge)
	}
	s.remember(taggedFile{name, tag, data})
	return data, nil
}

var errWrongRange = errors.New("the store sent other bytes than were asked for")

// fetch fills p with one request.
func (o *object) fetch(ctx context.Context, p []byte, offset int64) error {
	span := fmt.Sprintf("%d-%d", offset, offset+int64(len(p))-1)
	err := o.store.get(ctx, o.name, "bytes="+span, o.tag, func(d download) error {
		if d.contentRange != fmt.Sprintf("bytes %s/%d", span, o.size) {
			return errWrongRange
		}
		return d.readInto(p)
	})
	if statusOf(err) == http.StatusPreconditionFailed {
		return fmt.Errorf("%s was replaced while it was being read", o.store.urlOf(o.name))
	}
	return err
}

func (s *ObjectStore) get(ctx context.Context, name, span, tag string, receive func(download) error) error {
	_, err := s.requestFor(ctx, "reading", name, func(ctx context.Context, key string) error { return s.bucket.api.get(ctx, key, span, tag, receive) })
	return err
}

// errBrokenBody marks a reply that ended early, which is a transient failure.
var errBrokenBody = errors.New("the reply broke off")

func (d download) readInto(p []byte) error {
	if _, err := io.ReadFull(d.body, p); err != nil {
		return fmt.Errorf("%w: %w", errBrokenBody, err)
	}
	return nil
}

// objectFile is one user's view of an object.
type objectFile struct {
	*object
	ctx context.Context

	// Under the object's lock.
	unplanned *stream // for reads outside any plan
	planned   []*stream
	closed    bool
}

func (f *objectFile) Size() int64 { return f.size }

func (f *objectFile) tailStart() int64 { return f.size - int64(len(f.tail)) }

func (f *objectFile) ReadAt(p []byte, offset int64) (int, error) {
	return f.unplanned.ReadAt(p, offset)
}

// Plan implements Planner.
func (f *objectFile) Plan(ranges []Range) io.ReaderAt {
	s := &stream{file: f}
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	var merged []Range
	for _, r := range ranges {
		if r.End = min(r.End, f.tailStart()); r.Start < 0 || r.Start >= r.End {
			continue
		}
		if last := len(merged) - 1; last >= 0 && r.Start <= merged[last].End+gapBytes {
			merged[last].End = max(merged[last].End, r.End)
		} else {
			merged = append(merged, r)
		}
	}
	for _, r := range merged {
		count := (r.End - r.Start + chunkBytes - 1) / chunkBytes
		for start, step := r.Start, (r.End-r.Start+count-1)/count; start < r.End; start += step {
			s.plan = append(s.plan, Range{start, min(start+step, r.End)})
		}
	}
	if s.plan == nil {
		return f
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.planned = append(f.planned, s)
	return s
}

func (f *objectFile) Close() error {
	f.mu.Lock()
	wasClosed := f.closed
	f.closed = true
	for _, s := range append(f.planned, f.unplanned) {
		s.releaseAll()
	}
	f.mu.Unlock()
	if wasClosed {
		return fs.ErrClosed
	}
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.users--; f.users == 0 && f.store.open[f.name] == f.object {
		delete(f.store.open, f.name)
	}
	return nil
}

// stream reads the chunks of one column, or of the whole file if it has no plan.
type stream struct {
	file *objectFile
	plan []Range // in order, and apart
	// The chunks that have been read, the latest first, and those not yet.
	recent, ahead []*chunk
}

// rangeAt returns the chunk with a number, if there is one.
func (s *stream) rangeAt(i int) (Range, bool) {
	if s.plan == nil {
		start, end := int64(i)*unplannedChunkBytes, s.file.tailStart()
		return Range{start, min(start+unplannedChunkBytes, end)}, i >= 0 && start < end
	}
	if i < 0 || i >= len(s.plan) {
		return Range{}, false
	}
	return s.plan[i], true
}

func (s *stream) ReadAt(p []byte, offset int64) (n int, err error) {
	f := s.file
	if offset < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.name, Err: fs.ErrInvalid}
	}
	if rest := max(f.size-offset, 0); rest < int64(len(p)) {
		p, err = p[:rest], io.EOF
	}
	if len(p) == 0 {
		return 0, err
	}
	head := p[:min(max(f.tailStart()-offset, 0), int64(len(p)))]
	if len(head) < len(p) {
		copy(p[len(head):], f.tail[offset+int64(len(head))-f.tailStart():])
	}
	read := s.readChunks
	if s.plan == nil && len(head) > unplannedChunkBytes {
		read = f.readPieces
	}
	if failure := read(head, offset); failure != nil {
		return 0, failure
	}
	return len(p), err
}

// readPieces fetches straight into p.
func (f *objectFile) readPieces(p []byte, offset int64) error {
	requests, ctx := errgroup.WithContext(f.ctx)
	requests.SetLimit(2 * aheadChunks)
	for at := 0; at < len(p); at += pieceBytes {
		requests.Go(func() error { return f.fetch(ctx, p[at:min(at+pieceBytes, len(p))], offset+int64(at)) })
	}
	return requests.Wait()
}

func (s *stream) readChunks(p []byte, offset int64) error {
	f := s.file
	for len(p) > 0 {
		i := int(offset / unplannedChunkBytes)
		if s.plan != nil {
			if i = sort.Search(len(s.plan), func(i int) bool { return s.plan[i].End > offset }); i == len(s.plan) || s.plan[i].Start > offset {
				_, err := f.ReadAt(p, offset)
				return err
			}
		}
		n, err := s.copyFrom(i, p, offset)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// copyFrom reads from a chunk once it has arrived.
func (s *stream) copyFrom(i int, p []byte, offset int64) (int, error) {
	f := s.file
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return 0, fs.ErrClosed
	}
	c := s.moveTo(i)
	c.users++ // or a concurrent read could cancel it
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.release(c)
	}()
	select {
	case <-c.done:
		if c.err != nil {
			return 0, c.err
		}
		return copy(p, c.data[offset-c.Start:]), nil
	case <-f.ctx.Done():
		return 0, f.ctx.Err()
	}
}

// moveTo makes a chunk the latest. It fetches ahead only for a reader that
// comes from the chunk before, or starts a plan: after a jump, no further read may follow.
func (s *stream) moveTo(i int) *chunk {
	f := s.file
	wanted, _ := s.rangeAt(i)
	if len(s.recent) > 0 && s.recent[0].Range == wanted {
		return s.recent[0]
	}
	before, hasBefore := s.rangeAt(i - 1)
	inOrder := hasBefore && indexOf(s.recent, before) >= 0 || i == 0 && s.plan != nil
	c := f.acquire(wanted)
	for _, held := range []*[]*chunk{&s.recent, &s.ahead} {
		if at := indexOf(*held, wanted); at >= 0 {
			f.release(c)
			*held = slices.Delete(*held, at, at+1)
		}
	}
	s.recent = slices.Insert(s.recent, 0, c)
	s.recent = f.cut(s.recent, keptChunks)
	for next := i + 1; inOrder && next <= i+aheadChunks; next++ {
		r, ok := s.rangeAt(next)
		if !ok || !f.store.Buffers.hasRoom(r.End-r.Start) {
			break
		}
		if indexOf(s.ahead, r) < 0 && indexOf(s.recent, r) < 0 {
			s.ahead = f.cut(slices.Insert(s.ahead, 0, f.acquire(r)), 2*aheadChunks)
		}
	}
	return c
}

func indexOf(chunks []*chunk, r Range) int {
	return slices.IndexFunc(chunks, func(c *chunk) bool { return c.Range == r })
}

func (s *stream) releaseAll() { s.recent, s.ahead = s.file.cut(s.recent, 0), s.file.cut(s.ahead, 0) }

// cut releases all but the first n chunks.
func (o *object) cut(chunks []*chunk, n int) []*chunk {
	n = min(n, len(chunks))
	for _, c := range chunks[n:] {
		o.release(c)
	}
	return slices.Delete(chunks, n, len(chunks))
}

// acquire starts to fetch a chunk, unless someone has it already.
func (f *objectFile) acquire(r Range) *chunk {
	c := f.chunks[r]
	if c == nil {
		// The fetch is cancelled when the last user releases the chunk, who may not be this one.
		ctx, cancel := context.WithCancel(context.Background())
		c = &chunk{Range: r, cancel: cancel, done: make(chan struct{})}
		f.chunks[r] = c
		f.store.Buffers.held.Add(r.End - r.Start)
		go func() {
			defer close(c.done)
			c.data = chunkPool.get(int(r.End - r.Start))[:r.End-r.Start]
			c.err = f.fetch(ctx, c.data, r.Start)
		}()
	}
	c.users++
	return c
}

func (o *object) release(c *chunk) {
	if c.users--; c.users == 0 {
		c.cancel()
		o.store.Buffers.held.Add(c.Start - c.End)
		delete(o.chunks, c.Range)
		select {
		case <-c.done:
			chunkPool.put(c.data)
		default: // it is still being filled
		}
	}
}
