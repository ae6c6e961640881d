package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/lance/schema"
)

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func statedField(t *testing.T, name, typeName string) *schema.Field {
	t.Helper()
	f, err := schema.ParseType(typeName)
	if err != nil {
		t.Fatal(err)
	}
	f.Name = name
	field, err := schema.FieldOf(f, new(int32))
	if err != nil {
		t.Fatal(err)
	}
	return field
}

// readColumn reads all of a column, as its inferred type if none is stated. It
// joins the batches only at the end, so they must have stayed valid.
func readColumn(t *testing.T, s *Source, name, typeName string) (*schema.Field, arrow.Array, error) {
	t.Helper()
	var field *schema.Field
	if typeName != "" {
		field = statedField(t, name, typeName)
	} else if fields, err := s.Infer(t.Context(), []string{name}, new(int32)); err != nil {
		return nil, nil, err
	} else {
		field = fields[0]
	}
	valueType, err := field.ValueType()
	if err != nil {
		t.Fatal(err)
	}
	var batches []arrow.Array
	var all arrays.Selection
	err = s.Read(t.Context(), []Column{{Name: name, As: field}}, 4096, func(values []arrow.Array) error {
		if !arrow.TypeEqual(values[0].DataType(), valueType, arrow.CheckMetadata()) {
			t.Errorf("%s came as %s, want %s", name, values[0].DataType(), valueType)
		}
		all.Add(len(batches), 0, values[0].Len())
		batches = append(batches, values[0])
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	values, err := all.Gather(valueType, batches...)
	return field, values, err
}

// describe returns "name type [values]" for each column, or the error.
func describe(t *testing.T, path, typeName string, names ...string) string {
	t.Helper()
	s, err := Open(t.Context(), path, Options{Key: "id"})
	if err == nil && names == nil {
		names = s.Columns()
	}
	var parts []string
	for i := 0; err == nil && i < len(names); i++ {
		var field *schema.Field
		var values arrow.Array
		if field, values, err = readColumn(t, s, names[i], typeName); err == nil {
			parts = append(parts, fmt.Sprint(field.Name, " ", field.LogicalType, " ", values))
		}
	}
	if err == nil {
		return strings.Join(parts, "; ")
	} else if !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), path) {
		t.Errorf("%v is not an ErrInput that names the file", err)
	}
	return "error: " + err.Error()
}

// expect wants all of a result, or a part of an error after "error: ".
func expect(t *testing.T, what, got, want string) {
	t.Helper()
	part, wantsError := strings.CutPrefix(want, "error: ")
	if got != want && (!wantsError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func open(t *testing.T, path string) *Source {
	t.Helper()
	s, err := Open(t.Context(), path, Options{Key: "id"})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFind(t *testing.T) {
	s := open(t, writeFile(t, t.TempDir(), "a.csv", " User ID ,a,A,twice,twice\n"))
	for name, want := range map[string]string{"user_id": "User ID", "A": "A", "userid": ""} {
		if got, err := s.Find(name); got != want || err != nil {
			t.Errorf("Find(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
	for _, name := range []string{"a ", "twice"} {
		if _, err := s.Find(name); !errors.Is(err, ErrInput) {
			t.Errorf("Find(%q) gave %v, though it is ambiguous", name, err)
		}
	}
}

func TestAChangedFileIsNotRead(t *testing.T) {
	dir := t.TempDir()
	s := open(t, writeFile(t, dir, "a.csv", "v\n1\n"))
	err := s.Read(t.Context(), []Column{{Name: "v", As: statedField(t, "v", "int8")}}, 1, func([]arrow.Array) error {
		writeFile(t, dir, "a.csv", "v\n22\n")
		return nil
	})
	_, _, later := readColumn(t, s, "v", "int8")
	for _, err := range []error{err, later} {
		expect(t, "reading", fmt.Sprint("error: ", err), "error: the file changed")
	}
}

func TestOnlyTheFileIsBlamed(t *testing.T) {
	if _, err := Open(t.Context(), t.TempDir()+"/none", Options{Key: "id"}); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrInput) {
		t.Errorf("a missing file gave %v", err)
	}
	s := open(t, writeFile(t, t.TempDir(), "a.csv", "v\n1\n"))
	err := s.Read(t.Context(), []Column{{Name: "v", As: statedField(t, "v", "int8")}}, 1, func([]arrow.Array) error { return fs.ErrClosed })
	if !errors.Is(err, fs.ErrClosed) || errors.Is(err, ErrInput) {
		t.Errorf("the visitor's error became %v", err)
	}
}

func TestAFolderOfParts(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"part-1.csv": "v\n\n2.5\n", "part-0.csv": "v\n1\n", "part-2.csv": "", "_SUCCESS": "", ".part-0.csv.crc": "crc",
	} {
		writeFile(t, dir, name, content)
	}
	expect(t, "parts", describe(t, dir, ""), "v double [1 2.5]")
	expect(t, "a bad value", describe(t, dir, "int8"), `error: line 3 of part-1.csv, column "v": 2.5 does not fit int8`)
	writeFile(t, dir, "part-3.csv", "w\n3\n")
	expect(t, "another header", describe(t, dir, ""), "error: each part needs the same header")
	if err := os.Mkdir(dir+"/day=1", 0o700); err != nil {
		t.Fatal(err)
	}
	expect(t, "partitions", describe(t, dir, ""), "error: partitioned")
}

func TestParseType(t *testing.T) {
	for text, want := range map[string]string{
		" BIGINT":                         "int64",
		"timestamp[ms, tz=utc]":           "timestamp:ms:UTC",
		"timestamp[ns, Europe/Paris]":     "timestamp:ns:Europe/Paris",
		"decimal(10, 2)":                  "decimal:128:10:2",
		"numeric(50)":                     "decimal:256:50:0",
		"fixed_size_list<float32, 384>":   "fixed_size_list:float:384",
		"fixed_size_list<item: float>[3]": "fixed_size_list:float:3",
		"double[2]":                       "fixed_size_list:double:2",
		"vector(8)":                       "fixed_size_list:float:8",
		"struct<a: int, b map<text,int>>": "struct",
		"struct(a int)[]":                 "list.struct",
	} {
		if got := statedField(t, "v", text).LogicalType; got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
	if f := statedField(t, "v", "list<blob>").Children[0]; !f.IsBlob() || f.IsOldBlob() || len(f.Children) != 4 {
		t.Errorf("the items of list<blob> are %+v", f)
	}
	for _, text := range []string{"", "int33", "list<", "list<x>", "decimal(2,3)", "timestamp[us, Mars]", "vector(0)", "blob[2]", "struct<a: int, a: int>", "map<x,int>"} {
		if f, err := schema.ParseType(text); err == nil {
			t.Errorf("%q reads as %s", text, f.Type)
		}
	}
}
