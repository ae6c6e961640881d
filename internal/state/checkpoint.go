package state

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lancekeeper/internal/computed"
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

// Checkpoints finds the results that earlier scans left. It is immutable.
type Checkpoints struct {
	files  []string
	blocks []storedBlock
	rows   []storedRow // by key, values before failures
}

type storedBlock struct {
	file           string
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
	for _, path := range c.files {
		c.load(path)
	}
	rank := func(r storedRow) int {
		if c.blocks[r.Block].failed {
			return 1
		}
		return 0
	}
	slices.SortFunc(c.rows, func(a, b storedRow) int { return cmp.Or(compareKeys(a.key, b.key), rank(a)-rank(b)) })
	return c
}

func compareKeys(a, b computed.RowKey) int {
	return cmp.Or(cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo))
}

func (c *Checkpoints) load(path string) {
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd)
	for at := int64(0); ; {
		head := make([]byte, blockHeaderSize)
		if _, err := f.ReadAt(head, at); err != nil || string(head[:4]) != checkpointMagic {
			return
		}
		rows, length := int64(binary.LittleEndian.Uint32(head[5:])), binary.LittleEndian.Uint64(head[9:])
		keysEnd := blockHeaderSize + keySize*rows
		body := at + keysEnd + 4
		if body > size || length > uint64(size-body) || int64(len(c.rows))+rows > mostCheckpointedRows {
			return
		}
		head = make([]byte, keysEnd+4)
		if _, err := f.ReadAt(head, at); err != nil || crc32.ChecksumIEEE(head[:keysEnd]) != binary.LittleEndian.Uint32(head[keysEnd:]) {
			return
		}
		for row := range rows {
			key := head[blockHeaderSize+keySize*row:]
			c.rows = append(c.rows, storedRow{
				computed.RowKey{Hi: binary.LittleEndian.Uint64(key), Lo: binary.LittleEndian.Uint64(key[8:])},
				Place{int32(len(c.blocks)), int32(row)},
			})
		}
		c.blocks = append(c.blocks, storedBlock{path, head[4] != 0, body, int64(length), binary.LittleEndian.Uint32(head[17:])})
		at = body + int64(length)
	}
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

// Read returns a block, or false if it is damaged or gone.
func (c *Checkpoints) Read(block int32) (Block, bool) {
	stored := c.blocks[block]
	f, err := os.Open(stored.file)
	if err != nil {
		return Block{}, false
	}
	defer f.Close()
	body := make([]byte, stored.length)
	_, err = f.ReadAt(body, stored.offset)
	return Block{stored.failed, body}, (err == nil || len(body) == 0) && crc32.ChecksumIEEE(body) == stored.checksum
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
