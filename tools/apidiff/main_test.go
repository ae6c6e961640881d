package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

const reportTypes = `
type State string
const Current State = "current"
type Work struct{ Rows int64 }
type Report struct { Work; State State; Next *Report; Spec worker.Spec }
func (Report) Done() bool { return true }
`

var release = map[string]string{
	"go.mod":                  "module m\ngo 1.26",
	"internal/worker/spec.go": "package worker\ntype Spec struct{ Command string }",
	"engine/report.go":        "package engine\nimport \"m/internal/worker\"" + reportTypes,
	"engine/engine.go":        "package engine\ntype Engine struct{}\nfunc (*Engine) Tick() (r Report) { return }",
	"daemon/daemon.go":        "package daemon\nimport \"m/engine\"\nvar Passed func(engine.Report)",
}

// moved replaces files of the release, so that its report types are aliases.
var moved = map[string]string{
	"engine/internal/report/report.go": "package report\nimport \"m/internal/worker\"" + reportTypes,
	"engine/report.go": `package engine
import "m/engine/internal/report"
type ( State = report.State; Work = report.Work; Report = report.Report )
const Current = report.Current`,
}

func TestChangesBehindAliases(t *testing.T) {
	before := writeModule(t, strings.NewReplacer(), release)
	for _, c := range []struct {
		name string
		edit []string // pairs of old and new text
		want string   // empty if the change is compatible
	}{
		{"only moved", nil, ""},
		{"field added", []string{"Rows int64", "Rows, Bytes int64"}, ""},
		{"internal type renamed", []string{"worker.Spec", "worker.Settings", "type Spec", "type Settings"}, ""},
		{"field removed", []string{"Next *Report;", ""}, "engine.Report.Next: removed"},
		{"field changed", []string{"Rows int64", "Rows int32"}, "engine.Work.Rows: changed from int64 to int32"},
		{"method removed", []string{"Done()", "done()"}, "engine.Report.Done: removed"},
		{"method changed", []string{"Tick()", "Tick(int)"}, "engine.Engine).Tick: changed"},
		{"alias removed", []string{"Work = report.Work;", ""}, "engine.Work: removed"},
		{"constant changed", []string{`"current"`, `"ok"`}, "engine.Current: value changed"},
		{"field of an internal type removed", []string{"Command string", ""}, "worker.Spec.Command: removed"},
		{"type replaced by a copy", []string{"func(engine.Report)", "func(R)\ntype R engine.Report"}, "daemon.Passed: changed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			after := writeModule(t, strings.NewReplacer(c.edit...), release, moved)
			changes, err := incompatibleChanges(before, after, "./engine", "./daemon")
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(changes, "\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAbsentReleaseSaysWhatToDo(t *testing.T) {
	if err := run(".", strings.Repeat("1", 40)); err == nil || !strings.Contains(err.Error(), "git fetch --unshallow") {
		t.Errorf("got %v", err)
	}
}

func writeModule(t *testing.T, edit *strings.Replacer, layers ...map[string]string) string {
	t.Helper()
	files := fstest.MapFS{}
	for _, layer := range layers {
		for name, text := range layer {
			files[name] = &fstest.MapFile{Data: []byte(edit.Replace(text))}
		}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}
