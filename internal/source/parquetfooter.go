package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/thrift/lib/go/thrift"
)

// parquetFooter is a file's metadata. arrow-go gives up on a file at the first column that it
// cannot interpret, so we decode the footer with its structs and mend that before it looks.
//
// The schema is a list of elements, depth first, after one for the root.
type parquetFooter struct{ *metadata.FileMetaData }

var errEncrypted = errors.New("it is encrypted; write it again without encryption")

// allocate and assign are for the types that arrow-go exposes but does not let us name.
func allocate[T any](pointer **T)               { *pointer = new(T) }
func assign[To, From ~int64](to *To, from From) { *to = To(from) }

func readFooter(file *openFile) (parquetFooter, error) {
	f, tail := parquetFooter{&metadata.FileMetaData{}}, make([]byte, 8)
	if _, err := file.ReadAt(tail, max(file.Size()-8, 0)); err != nil {
		return f, err
	}
	size := int64(le.Uint32(tail))
	if string(tail[4:]) == "PARE" {
		return f, errEncrypted
	} else if string(tail[4:]) != "PAR1" || size > file.Size()-8 {
		return f, errors.New("it has no footer: it is cut short, or its writer was not closed")
	}
	encoded := make([]byte, size)
	if _, err := file.ReadAt(encoded, file.Size()-8-size); err != nil {
		return f, err
	}
	allocate(&f.FileMetaData.FileMetaData)
	f.SetSourceFileSize(file.Size())
	return f, f.Read(context.Background(), thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(encoded)}, nil))
}

// end returns the element after one and its descendants.
func (f parquetFooter) end(at int) int {
	for left := 1; left > 0; at++ {
		left += int(f.GetSchema()[at].GetNumChildren()) - 1
	}
	return at
}

// interpret returns the schema that some whole columns make.
func (f parquetFooter) interpret(from, to int, columns int32) (*schema.Schema, error) {
	root := *f.GetSchema()[0]
	root.NumChildren = &columns
	node, err := schema.FromParquet(slices.Insert(slices.Clone(f.GetSchema()[from:to]), 0, &root))
	if err != nil {
		return nil, err
	}
	return schema.NewSchema(node.(*schema.GroupNode)), nil
}

// setSchema tells arrow-go's reader of the elements as they are now.
func (f parquetFooter) setSchema() (err error) {
	f.Schema, err = f.interpret(1, len(f.GetSchema()), f.GetSchema()[0].GetNumChildren())
	return err
}

func (f parquetFooter) is(at int, converted schema.ConvertedType) bool {
	e := f.GetSchema()[at]
	return e.IsSetConvertedType() && schema.ConvertedType(e.GetConvertedType()) == converted ||
		e.IsSetLogicalType() && (converted == schema.ConvertedTypes.List && e.LogicalType.IsSetLIST() ||
			converted == schema.ConvertedTypes.Map && e.LogicalType.IsSetMAP())
}

// modernizeLists rewrites a legacy list of lists or of maps, which arrow-go takes for a
// list of structs. A required group adds no level, so the pages mean the same.
//
//	group (LIST) { repeated group array (LIST) { … } }
//	group (LIST) { repeated group list { required group array (LIST) { … } } }
func (f parquetFooter) modernizeLists() {
	isRepeated := func(at int) bool {
		return parquet.Repetition(f.GetSchema()[at].GetRepetitionType()) == parquet.Repetitions.Repeated
	}
	for at := 1; at+1 < len(f.GetSchema()); at++ {
		isNested := f.is(at, schema.ConvertedTypes.List) || f.is(at, schema.ConvertedTypes.Map)
		if f.is(at-1, schema.ConvertedTypes.List) && isNested && isRepeated(at) && isRepeated(at+1) {
			item := f.GetSchema()[at]
			list := *item
			list.Name, list.LogicalType, list.ConvertedType = "list", nil, nil
			allocate(&item.RepetitionType) // required
			f.FileMetaData.FileMetaData.Schema = slices.Insert(f.GetSchema(), at, &list)
		}
	}
}

// disarm says for each column why arrow-go cannot read it, if so, and removes
// the annotations of those that it could not even open the file with.
func (f parquetFooter) disarm() (problems []error) {
	for from, leaf := 1, 0; from < len(f.GetSchema()); from = f.end(from) {
		problem := f.checkType(from, f.end(from))
		problems = append(problems, problem)
		for _, e := range f.GetSchema()[from:f.end(from)] {
			if problem != nil {
				e.LogicalType, e.ConvertedType = nil, nil
			}
			if last := len(problems) - 1; e.GetNumChildren() == 0 {
				problems[last], leaf = cmp.Or(problems[last], f.checkPages(leaf)), leaf+1
			}
		}
	}
	return problems
}

func (f parquetFooter) checkType(from, to int) error {
	const remedy = "write it again as another type, such as string or binary"
	for _, e := range f.GetSchema()[from:to] {
		if e.IsSetLogicalType() && e.LogicalType.CountSetFieldsLogicalType() == 0 {
			return errors.New("its logical type is newer than our Parquet reader; " + remedy)
		}
	}
	alone, err := f.interpret(from, to, 1)
	if err == nil {
		_, err = pqarrow.NewSchemaManifest(alone, nil, nil)
	}
	if err != nil {
		return fmt.Errorf("our Parquet reader does not take its type (%w); %s", err, remedy)
	}
	return nil
}

func (f parquetFooter) checkPages(leaf int) error {
	for _, group := range f.RowGroups {
		chunk := group.Columns[leaf]
		if chunk.IsSetCryptoMetadata() {
			return errEncrypted
		}
		if _, err := compress.GetCodec(compress.Compression(chunk.MetaData.Codec)); err != nil {
			return fmt.Errorf("our Parquet reader lacks the compression %s; write it again with zstd or snappy", chunk.MetaData.Codec)
		}
		for _, encoding := range chunk.MetaData.Encodings {
			if parquet.Encoding(encoding) > parquet.Encodings.ALP {
				return fmt.Errorf("our Parquet reader lacks the encoding number %d; write it again with the default encodings", encoding)
			}
		}
	}
	return nil
}

// int96AsBytes has arrow-go pass on those timestamps undecoded, as its
// nanoseconds reach only from 1677 to 2262. Both types are stored alike.
func (f parquetFooter) int96AsBytes() error {
	for _, e := range f.GetSchema() {
		if e.IsSetType() && parquet.Type(*e.Type) == parquet.Types.Int96 {
			assign(e.Type, parquet.Types.FixedLenByteArray)
			e.TypeLength = new(int32(parquet.Int96SizeBytes))
		}
	}
	return f.setSchema()
}
