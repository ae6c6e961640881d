package lancekeeper_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	modulePrefix = "lancekeeper/"
	arrowPrefix  = "github.com/apache/arrow-go/"

	arrays    = "internal/arrays"
	computed  = "internal/computed"
	display   = "internal/display"
	expr      = "internal/expr"
	filelock  = "internal/filelock"
	fuzzing   = "internal/fuzzing"
	judge     = "internal/judge"
	lance     = "internal/lance"
	namespace = "internal/namespace"
	s3test    = "internal/store/s3test"
	ray       = "internal/ray"
	source    = "internal/source"
	spill     = "internal/spill"
	state     = "internal/state"
	store     = "internal/store"
	storetest = "internal/store/storetest"
	tidy      = "internal/tidy"
	wait      = "internal/wait"
	worker    = "internal/worker"

	page = "daemon/internal/statuspage"

	cluster = "engine/internal/cluster"
	commit  = "engine/internal/commit"
	derive  = "engine/internal/derive"
	fill    = "engine/internal/fill"
	job     = "engine/internal/job"
	pool    = "engine/internal/pool"
	report  = "engine/internal/report"
	rows    = "engine/internal/rows"
	// anyJob stands for each other package under engine/internal. No job imports another.
	anyJob = "engine/internal/*"
)

var forJobs = []string{job, commit, pool, report, rows, "policy", "seed", state, computed, expr, tidy, worker, lance, store}

// mayImport lists, for each layer, the other layers it may import.
// Besides these, anyone may import arrays, display and wait, and tests may import testSupport.
var mayImport = map[string][]string{
	".":               nil,
	"cmd/lancekeeper": {"daemon", "watcher", "policy", "engine", "seed", source, spill, state, computed, expr, worker, namespace, lance, store},
	"configs":         {"policy"},
	"docs":            nil,
	"systemd":         nil,
	"daemon":          {page, "watcher", "policy", "engine", state, namespace, lance, store},
	page:              {"engine", namespace},
	"watcher":         {namespace, lance, store},
	"policy":          {state, computed, expr, tidy, worker, lance, store},
	"engine":          append([]string{anyJob, fill, cluster, derive, ray, namespace}, forJobs...),
	cluster:           append([]string{fill, ray}, forJobs...),
	derive:            append([]string{fill, spill}, forJobs...),
	fill:              forJobs,
	anyJob:            append([]string{source, spill}, forJobs...),
	job:               {commit, pool, report, "policy", state, computed, lance},
	commit:            {pool, "policy", state, lance, store},
	rows:              {"policy", state, expr, lance},
	report:            {lance},
	pool:              nil,
	"seed":            {lance},
	source:            {expr, lance, store},
	ray:               nil,
	spill:             nil,
	state:             {computed, lance, filelock, store},
	computed:          {expr, lance, store},
	expr:              nil,
	tidy:              nil,
	worker:            nil,
	namespace:         {lance, store},
	lance:             {store},
	store:             {filelock},
	s3test:            {store},
	s3test + "/serve": {s3test},
	storetest:         {store},
	arrays:            nil,
	display:           nil,
	wait:              nil,
	filelock:          nil,
	fuzzing:           nil,
	judge:             nil,
}

var testSupport = []string{fuzzing, judge, s3test, storetest}

func TestImportsPointDownwards(t *testing.T) {
	for _, file := range goFiles(t) {
		if _, known := mayImport[layerOf(path.Dir(file))]; !known {
			t.Errorf("%s: its package has no entry in mayImport", file)
			continue
		}
		for _, imported := range importsOf(t, file) {
			if !allowed(file, imported) {
				t.Errorf("%s may not import %s", file, imported)
			}
		}
	}
}

func TestImportRules(t *testing.T) {
	for _, c := range []struct {
		file, imported string
		want           bool
	}{
		{"engine/internal/fill/scan.go", "lancekeeper/internal/lance/file", true},
		{"engine/internal/upkeep/upkeep.go", "lancekeeper/engine/internal/commit", true},
		{"engine/internal/upkeep/upkeep.go", "lancekeeper/engine/internal/zonemap", false},
		{"engine/internal/commit/commit.go", "lancekeeper/engine/internal/job", false},
		{"internal/lance/file/reader.go", "lancekeeper/internal/lance/pb", true},
		{"internal/lance/file/reader.go", "lancekeeper/engine", false},
		{"internal/expr/bind.go", "lancekeeper/internal/arrays", true},
		{"internal/expr/bind.go", "lancekeeper/internal/lance", false},
		{"internal/expr/bind.go", "lancekeeper/internal/judge", false},
		{"internal/expr/bind_test.go", "lancekeeper/internal/judge", true},
		{"internal/arrays/take.go", "github.com/apache/arrow-go/v18/arrow", true},
		{"internal/arrays/take.go", "github.com/google/uuid", false},
	} {
		if got := allowed(c.file, c.imported); got != c.want {
			t.Errorf("allowed(%s, %s) = %t, want %t", c.file, c.imported, got, c.want)
		}
	}
}

func allowed(file, imported string) bool {
	from := layerOf(path.Dir(file))
	isTest := strings.HasSuffix(file, "_test.go")
	dir, ours := strings.CutPrefix(imported, modulePrefix)
	if !ours {
		host, _, _ := strings.Cut(imported, "/")
		isStandard := !strings.Contains(host, ".")
		return from != arrays || isTest || isStandard || strings.HasPrefix(imported, arrowPrefix) || imported == "golang.org/x/sys/cpu"
	}
	to := layerOf(dir)
	return to == from && (to != anyJob || dir == path.Dir(file)) || to == arrays || to == display || to == wait || slices.Contains(mayImport[from], to) ||
		isTest && slices.Contains(testSupport, to)
}

func layerOf(dir string) string {
	if strings.HasPrefix(dir, lance+"/") {
		return lance
	}
	if strings.HasPrefix(dir, expr+"/") {
		return expr
	}
	if _, listed := mayImport[dir]; !listed && path.Dir(dir) == path.Dir(anyJob) {
		return anyJob
	}
	return dir
}

// goFiles walks the tree itself, rather than asking `go list`, so that the test
// cache sees the files and so that build tags hide none of them.
func goFiles(t *testing.T) []string {
	t.Helper()
	var files []string
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && outsideModule(name):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go"):
			files = append(files, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func outsideModule(dir string) bool {
	base := path.Base(dir)
	if base == "testdata" || base[0] == '.' || base[0] == '_' {
		return true
	}
	_, err := os.Stat(path.Join(dir, "go.mod"))
	return err == nil
}

func importsOf(t *testing.T, file string) []string {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	var imports []string
	for _, spec := range parsed.Imports {
		imported, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			t.Fatal(err)
		}
		imports = append(imports, imported)
	}
	return imports
}
