package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/store"
)

// A checkpoint holds results of a function that no version of the table has
// yet. They are found by their inputs, so they outlast whatever happens to the
// fragment. Each scan appends blocks to a file of its own, little-endian:
//
//	"LKC1", u8 failed, u32 rows, u64 body length, u32 CRC of the body,
//	rows times (u64, u64) key, u32 CRC of all that, the body
//
// Nothing is synced: a torn block fails its checksum, and is computed again.
const (
	checkpointMagic  = "LKC1"
	blockHeaderSize  = 21
	keySize          = 16
	checkpointSuffix = ".checkpoint"
	// mostCheckpointedRows bounds the memory for finding them, at 24 bytes each.
	mostCheckpointedRows = 4 << 20
)

// Block is the result of one call.
type Block struct {
	Failed bool
	// Body is an Arrow IPC stream of the values, or a failed row's message.
	Body []byte
}

// CheckpointWriter appends to one file, which appears with its first block.
type CheckpointWriter struct{ path string }

// NewCheckpoint starts the checkpoint of a scan, for which the fragment has this many live rows.
func (w Workspace) NewCheckpoint(fragment uint64, liveRows int64) CheckpointWriter {
	return CheckpointWriter{filepath.Join(string(w), fmt.Sprintf("%d-%d-%s%s", fragment, liveRows, rand.Text(), checkpointSuffix))}
}

// Append adds the result for these rows.
func (w CheckpointWriter) Append(keys []computed.RowKey, block Block) error {
	data := append(make([]byte, 0, blockHeaderSize+keySize*len(keys)+4+len(block.Body)), checkpointMagic+"\x00"...)
	if block.Failed {
		data[len(checkpointMagic)] = 1
	}
	data = binary.LittleEndian.AppendUint32(data, uint32(len(keys)))
	data = binary.LittleEndian.AppendUint64(data, uint64(len(block.Body)))
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(block.Body))
	for _, key := range keys {
		data = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(data, key.Hi), key.Lo)
	}
	data = append(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), block.Body...)

	if err := os.MkdirAll(filepath.Dir(w.path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// Checkpoints finds the results that earlier scans left. It does not change while scans use it.
type Checkpoints struct {
	files  []string
	table  store.Store // has the blocks that are aside
	blocks []storedBlock
	rows   []storedRow // by key, values before failures
}

type storedBlock struct {
	file           string
	isAside        bool // the file is in the table's folder
	failed         bool
	offset, length int64
	checksum       uint32
}

type storedRow struct {
	key computed.RowKey
	Place
}

// Place locates a row in a block.
type Place struct{ Block, Row int32 }

func (w Workspace) checkpointFiles() (paths []string) {
	if w == "" {
		return nil
	}
	entries, _ := os.ReadDir(string(w)) // usually absent
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), checkpointSuffix) {
			paths = append(paths, filepath.Join(string(w), e.Name()))
		}
	}
	return paths
}

// Checkpoints reads the keys of every checkpoint, up to its first damaged block.
func (w Workspace) Checkpoints() *Checkpoints { return loadCheckpoints(w.checkpointFiles()) }

// CheckpointsFrom is like Checkpoints, but reads one fragment's first in case not all fit in memory.
func (w Workspace) CheckpointsFrom(fragment uint64) *Checkpoints {
	var own, others []string
	for _, path := range w.checkpointFiles() {
		if isOf(fragment, path) {
			own = append(own, path)
		} else {
			others = append(others, path)
		}
	}
	return loadCheckpoints(append(own, others...))
}

// HasCheckpoint reports whether a scan of the fragment has left one.
func (w Workspace) HasCheckpoint(fragment uint64) bool {
	return slices.ContainsFunc(w.checkpointFiles(), func(path string) bool { return isOf(fragment, path) })
}

func isOf(fragment uint64, path string) bool {
	return strings.HasPrefix(filepath.Base(path), fmt.Sprint(fragment, "-"))
}

func loadCheckpoints(files []string) *Checkpoints {
	c := &Checkpoints{files: files}
	c.load(files, mostCheckpointedRows)
	return c
}

// load adds the blocks of files in the state folder, as long as there are at most so many rows.
func (c *Checkpoints) load(files []string, mostRows int) {
	defer c.sortFrom(len(c.rows))
	for _, path := range files {
		for head, body := range blocksIn(path) {
			if len(c.rows)+head.rows() > mostRows {
				break
			}
			c.add(head, storedBlock{file: path, offset: body})
		}
	}
}

// blockHead is all of a block before its body.
type blockHead []byte

func (h blockHead) rows() int         { return int(binary.LittleEndian.Uint32(h[5:])) }
func (h blockHead) bodyLength() int64 { return int64(binary.LittleEndian.Uint64(h[9:])) }

// readHead returns nil unless a sound head starts at this offset.
func readHead(r io.ReaderAt, at, size int64) blockHead {
	head := make(blockHead, blockHeaderSize)
	if _, err := r.ReadAt(head, at); err != nil || string(head[:4]) != checkpointMagic {
		return nil
	}
	keysEnd := blockHeaderSize + keySize*int64(head.rows())
	if at+keysEnd+4 > size || head.bodyLength() < 0 {
		return nil
	}
	head = make(blockHead, keysEnd+4)
	if _, err := r.ReadAt(head, at); err != nil || crc32.ChecksumIEEE(head[:keysEnd]) != binary.LittleEndian.Uint32(head[keysEnd:]) {
		return nil
	}
	return head
}

// blocksIn yields the heads in a checkpoint with the offsets of their bodies, up to the first damaged one.
func blocksIn(path string) iter.Seq2[blockHead, int64] {
	return func(yield func(blockHead, int64) bool) {
		f, err := os.Open(path)
		if err != nil {
			return
		}
		defer f.Close()
		size, _ := f.Seek(0, io.SeekEnd)
		for at := int64(0); ; {
			head := readHead(f, at, size)
			if at += int64(len(head)); head == nil || head.bodyLength() > size-at || !yield(head, at) {
				return
			}
			at += head.bodyLength()
		}
	}
}

// add takes a block of which only the place is set. sortFrom must follow.
func (c *Checkpoints) add(head blockHead, block storedBlock) {
	for row := range head.rows() {
		key := head[blockHeaderSize+keySize*row:]
		c.rows = append(c.rows, storedRow{
			computed.RowKey{Hi: binary.LittleEndian.Uint64(key), Lo: binary.LittleEndian.Uint64(key[8:])},
			Place{int32(len(c.blocks)), int32(row)},
		})
	}
	block.failed, block.length, block.checksum = head[4] != 0, head.bodyLength(), binary.LittleEndian.Uint32(head[17:])
	c.blocks = append(c.blocks, block)
}

// sortFrom merges the rows that were added after the first n into those.
func (c *Checkpoints) sortFrom(n int) {
	rank := func(r storedRow) int {
		if c.blocks[r.Block].failed {
			return 1
		}
		return 0
	}
	compare := func(a, b storedRow) int { return cmp.Or(compareKeys(a.key, b.key), rank(a)-rank(b)) }
	if slices.SortFunc(c.rows[n:], compare); n == 0 {
		return
	}
	for added := slices.Clone(c.rows[n:]); len(added) > 0; {
		last := len(added) - 1
		if n > 0 && compare(c.rows[n-1], added[last]) >= 0 {
			c.rows[n+last], n = c.rows[n-1], n-1
		} else {
			c.rows[n+last], added = added[last], added[:last]
		}
	}
}

func compareKeys(a, b computed.RowKey) int {
	return cmp.Or(cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo))
}

// IsEmpty reports whether there is nothing to find.
func (c *Checkpoints) IsEmpty() bool { return len(c.rows) == 0 }

// Find returns where the result for a key lies.
func (c *Checkpoints) Find(key computed.RowKey) (Place, bool) {
	at, found := slices.BinarySearchFunc(c.rows, key, func(r storedRow, key computed.RowKey) int { return compareKeys(r.key, key) })
	if !found {
		return Place{}, false
	}
	return c.rows[at].Place, true
}

// HasValue reports whether the result for a key is there, and is no failure.
func (c *Checkpoints) HasValue(key computed.RowKey) bool {
	at, found := c.Find(key)
	return found && !c.blocks[at.Block].failed
}

// Read returns a block, or false if it is damaged or gone. Only a table's store gives
// errors: a rollout must not pay again for what it cannot read for the moment.
func (c *Checkpoints) Read(ctx context.Context, block int32) (_ Block, ok bool, err error) {
	stored := c.blocks[block]
	var f interface {
		io.ReaderAt
		io.Closer
	}
	if stored.isAside {
		f, err = c.table.Open(ctx, stored.file)
	} else {
		f, err = os.Open(stored.file)
	}
	body := make([]byte, stored.length)
	if err == nil {
		defer f.Close()
		_, err = io.ReadFull(io.NewSectionReader(f, stored.offset, stored.length), body)
	}
	if err != nil && stored.isAside && !errors.Is(err, fs.ErrNotExist) {
		return Block{}, false, err
	}
	return Block{stored.failed, body}, err == nil && crc32.ChecksumIEEE(body) == stored.checksum, nil
}

// Remove deletes the files that were found. One that stays only takes space.
func (c *Checkpoints) Remove() {
	for _, path := range c.files {
		_ = os.Remove(path)
	}
}

// RemoveCheckpoints deletes the checkpoints of finished scans.
func (w Workspace) RemoveCheckpoints(done func(fragment uint64, liveRows int64) bool) {
	for _, path := range w.checkpointFiles() {
		var fragment uint64
		var liveRows int64
		if _, err := fmt.Sscanf(filepath.Base(path), "%d-%d-", &fragment, &liveRows); err == nil && done(fragment, liveRows) {
			_ = os.Remove(path)
		}
	}
}
