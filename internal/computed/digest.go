package computed

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/lance/schema"
)

// InputDigest identifies all that a column's rows in one fragment are computed from
// and stored in: the definition, the field ids, the files of the column and of its
// inputs, and the digests of its computed inputs. Work on the fragment is valid
// while the digest stays the same. Deletions and the column's name do not count.
type InputDigest = Basis

// Basis is the name by which the released API of policy knows an InputDigest.
type Basis string

// Basis returns the column's input digest in a fragment.
func (c *Column) Basis(f *pb.Fragment) InputDigest {
	return InputDigests{}.Of(c, f)
}

// InputDigests caches the digests of one fragment, as dependants ask for them again.
type InputDigests map[*Column]InputDigest

// Of returns a column's input digest in the fragment.
func (known InputDigests) Of(c *Column, f *pb.Fragment) InputDigest {
	if digest, ok := known[c]; ok {
		return digest
	}
	known[c] = c.Digest(f, func(i int) InputDigest { return known.Of(c.Upstream[i], f) })
	return known[c]
}

// Digest is Basis for a caller that knows the digests of the column's Upstream, by position.
func (c *Column) Digest(f *pb.Fragment, upstream func(int) InputDigest) InputDigest {
	text := append(make([]byte, 0, 512), c.definition...)
	text = binary.LittleEndian.AppendUint64(text, f.GetPhysicalRows())
	appendFiles := func(ids []int32) {
		for df, column := range filesServing(f, ids) {
			text = append(append(text, 0), df.GetPath()...)
			text = binary.LittleEndian.AppendUint32(append(text, 0), uint32(column))
			text = binary.LittleEndian.AppendUint32(text, df.GetBaseId())
		}
		text = append(text, 1)
	}
	for _, input := range c.inputs {
		appendFiles(input.lineage)
	}
	for _, id := range lance.FieldIDs(c.Outputs()...) {
		appendFiles([]int32{id})
	}
	for i := range c.Upstream {
		text = append(text, upstream(i)...)
	}
	sum := sha256.Sum256(text)
	return InputDigest(hex.AppendEncode(text[:0], sum[:16]))
}

// HashedText has all that the column's input digests and signatures depend on, apart from the fragment and Upstream.
func (c *Column) HashedText(tableURL string) []byte {
	return fmt.Appendf(nil, "%x %q %q %#v %d", c.definition, tableURL, c.snapshot.BaseURLs(), c.inputs, lance.FieldIDs(c.Outputs()...))
}

// filesServing yields each file that lists one of ids, with the column of the
// first that it lists.
func filesServing(f *pb.Fragment, ids []int32) func(yield func(*pb.DataFile, int32) bool) {
	return func(yield func(*pb.DataFile, int32) bool) {
		for _, df := range f.GetFiles() {
			at := slices.IndexFunc(df.GetFields(), func(id int32) bool { return slices.Contains(ids, id) })
			if at < 0 {
				continue
			}
			column := int32(-1)
			if at < len(df.GetColumnIndices()) {
				column = df.GetColumnIndices()[at]
			}
			if !yield(df, column) {
				return
			}
		}
	}
}

// describe hashes the part of an input digest that all fragments share.
func describe(c *Column) []byte {
	h := sha256.New()
	var write func(fields []*schema.Field)
	write = func(fields []*schema.Field) {
		for _, f := range fields {
			_, _ = fmt.Fprintf(h, "(%d %q %q %t", f.ID, f.Name, f.LogicalType, f.Nullable)
			write(f.Children)
			_, _ = fmt.Fprint(h, ")")
		}
	}
	unnamed := *c.Field
	unnamed.Name = ""
	_, _ = fmt.Fprintf(h, "%q", c.Expression)
	if c.Declaration != nil {
		d := *c.Declaration
		d.Revision, d.Column.Name, d.Next = 0, "", nil
		_, _ = fmt.Fprint(h, &d)
	}
	write([]*schema.Field{&unnamed})
	write(c.Reads)
	return h.Sum(nil)
}

// HasFile reports whether a file serves the column in a fragment. That does
// not make it filled: updates and compaction store its nulls.
func (c *Column) HasFile(f *pb.Fragment) bool {
	for range filesServing(f, lance.FieldIDs(c.Field)) {
		return true
	}
	return false
}
