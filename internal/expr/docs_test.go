package expr

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lancekeeper/internal/expr/syntax"
)

var updateDocs = flag.Bool("update", false, "rewrite the table of functions in docs/sql.md")

func TestDocsListEveryFunction(t *testing.T) {
	const path = "../../docs/sql.md"
	old := readFile(t, path)
	table := regexp.MustCompile(`(?m)^\| Family \| Functions \|\n(\|.*\n)*`)
	if !table.Match(old) {
		t.Fatal("docs/sql.md has no table of functions")
	}
	current := table.ReplaceAllLiteral(old, []byte(functionTable(t)))
	if *updateDocs {
		if err := os.WriteFile(path, current, 0o600); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(current, old) {
		t.Error("docs/sql.md is stale; run: go test ./internal/expr -run Docs -update")
	}
}

func functionTable(t *testing.T) string {
	unlisted := maps.Clone(functions)
	delete(unlisted, syntax.JSONBLiteral) // these two are syntax
	delete(unlisted, "interval")
	regexes := slices.DeleteFunc(slices.Collect(maps.Values(functions)), func(f function) bool { return !strings.HasPrefix(f.names, "regexp_") })
	table := "| Family | Functions |\n|---|---|\n"
	for _, family := range []struct {
		title     string
		functions []function
	}{
		{"Conditional", conditionalFunctions},
		{"Math", mathFunctions},
		{"Text", stringFunctions},
		{"Regular expressions", regexes},
		{"Hashes and encodings", hashFunctions},
		{"Dates and times", slices.Concat(timeFunctions, timeConversions)},
		{"Lists", slices.Concat(listFunctions, listSearchFunctions, listTextFunctions, rangeFunctions)},
		{"Vectors", vectorFunctions},
		{"Structs and maps", recordFunctions},
		{"JSON", jsonFunctions},
		{"Types", typeFunctions},
	} {
		var entries []string
		for _, f := range family.functions {
			names := strings.Fields(f.names)
			entries = append(entries, "`"+strings.Join(names, "`/`")+"`")
			for _, name := range names {
				delete(unlisted, name)
			}
		}
		slices.Sort(entries)
		table += fmt.Sprintf("| %s | %s |\n", family.title, strings.Join(entries, ", "))
	}
	if len(unlisted) > 0 {
		t.Fatalf("no family in this test has %v", slices.Sorted(maps.Keys(unlisted)))
	}
	return table
}
