package engine

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"lancekeeper/internal/judge"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

const untidyTable = `
import sys, lance, pyarrow as pa
for i in range(16):
    table = lance.write_dataset(pa.table({"id": [i]}), sys.argv[1], mode="append" if i else "create")
    if i == 0:
        table.create_scalar_index("id", "BTREE")
table.insert(pa.table({"id": [16]}))
print(sys.executable)`

// newUntidyTable returns a request for a table on which one compaction, with an index update, is due.
func newUntidyTable(t *testing.T) (*Engine, Request) {
	t.Parallel()
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "t.lance"), engine: New(Options{Workers: 1})}
	t.Cleanup(f.engine.Close)
	python := strings.TrimSpace(judge.Run(t, judge.LanceDB42, untidyTable, f.path))
	return f.engine, Request{Table: f.path, Rules: f.rules(fmt.Sprintf("defaults: {give_way: 0, upkeep: {interpreter: %q}}", python))}
}

// unnamedAndMissing compares the table's data files and segments with those that its versions name.
func unnamedAndMissing(t *testing.T, location string) (unnamed, missing []string) {
	table := lance.NewTable(store.NewLocal(location))
	head, err := table.Head(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	named := map[string]bool{}
	for v := range head.Version() {
		version, err := table.Earlier(t.Context(), head, v+1)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range version.Fragments() {
			named[lance.DataPath(f.GetFiles()[0])] = true
		}
		for _, index := range version.Indexes() {
			for _, segment := range index.Segments {
				for _, f := range segment.GetFiles() {
					named[path.Join("_indices", lance.SegmentID(segment), f.GetPath())] = true
				}
			}
		}
	}
	for _, pattern := range []string{"data/*", "_indices/*/*", "_lancekeeper/*"} {
		found, _ := filepath.Glob(filepath.Join(location, pattern))
		for _, name := range found {
			if name = strings.TrimPrefix(name, location+"/"); !named[name] {
				unnamed = append(unnamed, name)
			}
			delete(named, name)
		}
	}
	for name := range named {
		missing = append(missing, name)
	}
	return unnamed, missing
}

func TestFaultsAtEveryWriteOfUpkeep(t *testing.T) {
	e, request := newUntidyTable(t)
	untidy := storetest.Capture(request.Table)
	for _, kind := range []string{"a failure", "a lost reply and an outage"} {
		for at, struck := 0, true; struck; at++ {
			if err := untidy.Restore(request.Table); err != nil {
				t.Fatal(err)
			}
			var mu sync.Mutex
			writes, fault := 0, ""
			e.Forget(request.Table)
			hook(e, func(op storetest.Op, name string, call func() error) error {
				mu.Lock()
				isWrite := op == storetest.Put || op == storetest.Create || op == syncCall && strings.Contains(name, ".upkeep1")
				first, later := isWrite && writes == at, fault != ""
				if first {
					fault = fmt.Sprintf("%s at %s %s", kind, op, name)
				}
				if isWrite {
					writes++
				}
				mu.Unlock()
				if first || later {
					return storeFaults[kind](first, op, call)
				}
				return call()
			}, noSync).CatchUp(t.Context(), request)
			if struck = fault != ""; !struck && at < 9 {
				t.Fatalf("only %d writes", at)
			}
			if _, missing := unnamedAndMissing(t, request.Table); missing != nil {
				t.Fatalf("after %s, versions name the missing %v", fault, missing)
			}
			r := hook(e, noHook, noSync).CatchUp(t.Context(), request)
			if unnamed, missing := unnamedAndMissing(t, request.Table); r.State != Current || r.Upkeep.Fragments > 2 || unnamed != nil || missing != nil {
				t.Fatalf("after %s and another pass, %v are left and %v missing: %+v, %+v", fault, unnamed, missing, r, r.Upkeep)
			}
		}
	}
}

func TestTickLeavesAStepRunningAndCloseDiscardsIt(t *testing.T) {
	e, request := newUntidyTable(t)
	ready := make(chan struct{}, 1)
	request.Wake = func() { ready <- struct{}{} }
	r := e.Tick(t.Context(), request)
	if !slices.ContainsFunc(r.Upkeep.Due, func(s UpkeepStep) bool { return s.Running }) && r.Upkeep.Done == nil {
		t.Fatalf("nothing has started: %+v", r.Upkeep)
	}
	<-ready
	e.Close()
	if unnamed, missing := unnamedAndMissing(t, request.Table); unnamed != nil || missing != nil {
		t.Errorf("%v are left and %v missing", unnamed, missing)
	}
}
