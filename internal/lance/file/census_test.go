package file_test

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"lancekeeper/internal/arrays"
	"lancekeeper/internal/judge"
	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

//go:embed testdata/census.py
var censusScript string

var (
	censusSets = []string{"one", "small", "medium", "large"}
	versions   = []file.Version{file.V20, file.V21, file.V22}
	judges     = []struct {
		name    string
		version judge.Version
	}{{"lancedb38", judge.LanceDB38}, {"lancedb42", judge.LanceDB42}, {"pylance", judge.LanceDB42}}
)

// TestCensus sends many types and shapes from real Lance to us, and from us to
// real Lance.
func TestCensus(t *testing.T) {
	dir := t.TempDir()
	judge.Run(t, judge.LanceDB42, censusScript, "source", dir)
	sets := map[string]arrow.RecordBatch{}
	for _, set := range censusSets {
		sets[set] = readArrow(filepath.Join(dir, set+".arrow"))
		for _, version := range versions {
			writeOurs(t, filepath.Join(dir, fmt.Sprintf("%s-%s", set, version)), storable(sets[set], version), version)
		}
	}
	for _, j := range judges {
		t.Run("we read "+j.name, func(t *testing.T) {
			t.Parallel()
			judge.Run(t, j.version, censusScript, "write", dir, j.name)
			for set, want := range sets {
				for _, version := range versions {
					table := fmt.Sprintf("%s-%s-%s.lance", set, version, j.name)
					data := must(os.ReadFile(must(filepath.Glob(filepath.Join(dir, table, "data", "*")))[0]))
					t.Run(table, func(t *testing.T) { checkFile(t, data, version, storable(want, version)) })
					if set == "large" && j.name == "lancedb42" {
						compareSizes(t, must(os.ReadFile(filepath.Join(dir, fmt.Sprintf("%s-%s.ours", set, version)))), data)
					}
				}
			}
		})
		t.Run(j.name+" reads us", func(t *testing.T) {
			t.Parallel()
			checked := strings.Fields(judge.Run(t, j.version, censusScript, "check", dir, j.name))
			if len(checked) != len(sets)*len(versions) {
				t.Errorf("checked only %v", checked)
			}
		})
	}
	t.Run("we read ourselves", func(t *testing.T) {
		for set, want := range sets {
			checkFile(t, must(os.ReadFile(filepath.Join(dir, set+"-2.2.ours"))), file.V22, want)
		}
	})
	t.Run("opt-in encodings", func(t *testing.T) {
		judge.Run(t, judge.LanceDB42, censusScript, "tune", dir)
		for _, version := range versions {
			paths := must(filepath.Glob(filepath.Join(dir, fmt.Sprintf("*-%s.tuned", version))))
			if len(paths) == 0 {
				t.Errorf("no files of format %s", version)
			}
			for _, path := range paths {
				t.Run(filepath.Base(path), func(t *testing.T) {
					data := must(os.ReadFile(path))
					checkFile(t, data, version, readArrow(strings.TrimSuffix(path, ".tuned")+".arrow"))
					damage(t, data)
				})
			}
		}
	})
	t.Run("damage", func(t *testing.T) {
		damaged := t.TempDir()
		for _, set := range censusSets {
			source := set
			if set == "large" {
				source = "one"
			}
			check(os.Link(filepath.Join(dir, source+".arrow"), filepath.Join(damaged, set+".arrow")))
		}
		judge.Run(t, judge.LanceDB42, censusScript, "write", damaged, "pylance")
		for _, path := range must(filepath.Glob(filepath.Join(damaged, "[sm]*.lance", "data", "*"))) {
			if refused := damage(t, must(os.ReadFile(path))); refused < 1000 {
				t.Errorf("only %d changes of %s were noticed", refused, path)
			}
		}
	})
}

func readArrow(path string) arrow.RecordBatch {
	return must(must(ipc.NewMappedFileReader(must(os.ReadFile(path)))).RecordBatchAt(0))
}

// storable leaves out the columns with null structs, which format 2.0 cannot store.
func storable(record arrow.RecordBatch, version file.Version) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for i, f := range record.Schema().Fields() {
		if version != file.V20 || !strings.Contains(f.Name, "struct") || strings.HasPrefix(f.Name, "valid_") {
			fields, columns = append(fields, f), append(columns, record.Column(i))
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, record.NumRows())
}

// writeOurs appends slices of random lengths, one column after another.
func writeOurs(t *testing.T, stem string, record arrow.RecordBatch, version file.Version) {
	t.Helper()
	var out bytes.Buffer
	var nextID int32
	w, random := file.NewWriter(&out, version), rand.New(rand.NewPCG(1, 2))
	for i, values := range record.Columns() {
		column := must(w.AddColumn(must(schema.FromArrow(record.Schema().Field(i), &nextID))))
		for from := 0; from < values.Len(); {
			to := from + 1 + random.IntN(values.Len()-from)
			if err := column.Append(array.NewSlice(values, int64(from), int64(to))); err != nil {
				t.Fatalf("%s: %v", record.ColumnName(i), err)
			}
			from = to
		}
	}
	check(os.WriteFile(stem+".json", must(json.Marshal(must(w.Close()))), 0o600))
	check(os.WriteFile(stem+".ours", out.Bytes(), 0o600))
}

func checkFile(t *testing.T, data []byte, version file.Version, want arrow.RecordBatch) {
	t.Helper()
	r := must(open(data))
	if r.Version() != version || r.Rows() != want.NumRows() || len(r.Fields()) != int(want.NumCols()) {
		t.Fatalf("version %s, %d rows, %d fields", r.Version(), r.Rows(), len(r.Fields()))
	}
	for i, field := range r.Fields() {
		if err := checkColumn(r, field, want.Column(i)); err != nil {
			t.Errorf("%s: %v", field.Name, err)
		}
	}
}

func checkColumn(r *file.Reader, field *schema.Field, want arrow.Array) error {
	cursor, err := file.NewCursor(field, r.Rows(), locator(r))
	if err != nil {
		return err
	}
	nulls, flat := cursor.Nulls(), len(field.Children) == 0 && r.Version() != file.V20
	if nulls == file.NoNulls && want.NullN() > 0 || nulls == file.AllNull && want.NullN() < want.Len() ||
		flat && nulls == file.MaybeNull && (want.NullN() == 0 || want.NullN() == want.Len()) {
		return fmt.Errorf("null state %d with %d nulls", nulls, want.NullN())
	}
	if text, ok := want.(array.BinaryLike); ok && cursor.RowBytes()*r.Rows() < int64(len(text.ValueBytes())) {
		return fmt.Errorf("%d bytes a row, with %d in all", cursor.RowBytes(), len(text.ValueBytes()))
	}
	const batchRows = 8000
	var ranges [][2]int
	for from := 0; from < want.Len(); from += batchRows {
		ranges = append(ranges, [2]int{from, min(batchRows, want.Len()-from)})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 12 {
		from := random.IntN(want.Len())
		ranges = append(ranges, [2]int{from, min(random.IntN(1<<random.IntN(12)), want.Len()-from)})
	}
	for _, span := range ranges {
		got, err := cursor.Read(int64(span[0]), span[1])
		if err != nil {
			return err
		}
		// Equal also compares what lies under a null struct, which no file keeps.
		if part := array.NewSlice(want, int64(span[0]), int64(span[0]+span[1])); !array.Equal(got, part) && arrays.Differing(got, part) != nil {
			return fmt.Errorf("%d rows from %d differ", span[1], span[0])
		}
	}
	return nil
}

// compareSizes holds each column that we write to about the bytes that Lance needs for it.
func compareSizes(t *testing.T, ours, theirs []byte) {
	t.Helper()
	// Our pages are smaller, so a dictionary is repeated more often.
	const factor, slack = 1.3, 32 << 10
	limits := storedBytes(theirs)
	for name, size := range storedBytes(ours) {
		if float64(size) > factor*float64(limits[name])+slack {
			t.Errorf("%s in format %s: %d bytes against %d", name, must(open(ours)).Version(), size, limits[name])
		}
	}
}

func storedBytes(data []byte) map[string]int {
	source, sizes := &spy{data: data}, map[string]int{}
	r := must(file.Open(source, int64(len(data))))
	for _, field := range r.Fields() {
		cursor := must(file.NewCursor(field, r.Rows(), locator(r)))
		source.reads = nil
		must(cursor.Read(0, int(r.Rows())))
		for _, read := range source.reads {
			sizes[field.Name] += read[1]
		}
	}
	return sizes
}

// spy records the ranges that are read.
type spy struct {
	data  []byte
	reads [][2]int
}

func (s *spy) ReadAt(p []byte, offset int64) (int, error) {
	s.reads = append(s.reads, [2]int{int(offset), len(p)})
	return bytes.NewReader(s.data).ReadAt(p, offset)
}

// damage changes, for each field, bytes that reading it depends on.
func damage(t *testing.T, data []byte) (refused int) {
	t.Helper()
	random, source := rand.New(rand.NewPCG(5, 6)), &spy{data: data}
	r := must(file.Open(source, int64(len(data))))
	locate, opening := locator(r), source.reads
	for _, field := range r.Fields() {
		read := func() error { return readAndValidate(field, r.Rows(), locate) }
		source.reads = nil
		check(read())
		reads := source.reads
		for range 25 * min(len(reads), 4) {
			refused += mutate(t, random, data, reads, field.Name, read)
		}
	}
	for range 300 {
		refused += mutate(t, random, data, append(opening, [2]int{len(data) - 40, 40}), "opening", func() error {
			r, err := open(data)
			if err != nil || len(r.Fields()) == 0 {
				return err
			}
			return readAndValidate(r.Fields()[len(r.Fields())-1], r.Rows(), locator(r))
		})
	}
	return refused
}

// mutate runs read with one byte changed, and counts a refusal.
func mutate(t *testing.T, random *rand.Rand, data []byte, spans [][2]int, what string, read func() error) int {
	t.Helper()
	span := spans[random.IntN(len(spans))]
	// Headers come first, so early bytes are favoured.
	at := span[0] + random.IntN(min(span[1], 8<<random.IntN(16)))
	old := data[at]
	defer func() { data[at] = old }()
	data[at] = []byte{0, 0xff, old + 1, old - 1, old ^ 1<<random.IntN(8)}[random.IntN(5)]
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := read()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 200<<20 {
		t.Errorf("%s with byte %d changed: allocated %d bytes", what, at, allocated)
	}
	if err == nil {
		return 0
	}
	if !fault.IsRefusal(err) {
		t.Errorf("%s with byte %d changed: %v", what, at, err)
	}
	return 1
}

func readAndValidate(field *schema.Field, rows int64, locate func(int32) (file.Column, bool)) error {
	cursor, err := file.NewCursor(field, rows, locate)
	if err != nil {
		return err
	}
	if cursor.RowBytes() <= 0 {
		return fmt.Errorf("%d bytes a row", cursor.RowBytes())
	}
	values, err := cursor.Read(0, int(min(rows, 1100)))
	if err != nil {
		return err
	}
	return array.ValidateFull(values)
}

func open(data []byte) (*file.Reader, error) {
	return file.Open(bytes.NewReader(data), int64(len(data)))
}

// locator finds leaves by the files' own schemas.
func locator(readers ...*file.Reader) func(int32) (file.Column, bool) {
	return func(id int32) (file.Column, bool) {
		for _, r := range readers {
			if column, ok := r.Locate(id); ok {
				return column, true
			}
		}
		return file.Column{}, false
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
