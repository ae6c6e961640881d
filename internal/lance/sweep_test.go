package lance

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func oneRow() arrow.RecordBatch {
	columns := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arrow.PrimitiveTypes.Int64}}, nil)
	rows, _, _ := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(`[{"x": 1}]`))
	return rows
}

func newTestTable(t *testing.T) (table *Table, root string) {
	root = t.TempDir()
	return must(Create(t.Context(), store.NewLocal(root), oneRow().Schema())), root
}

func filesUnder(root string) (names []string) {
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && (!e.IsDir() || strings.Contains(name, "/")) {
			names = append(names, name)
		}
		return err
	})
	return names
}

func sweepAnew(t *testing.T, root string, want int) {
	t.Helper()
	if removed, err := NewTable(store.NewLocal(root)).Sweep(t.Context()); removed != want || err != nil {
		t.Fatalf("removed %d files, want %d: %v", removed, want, err)
	}
}

var (
	hex32        = strings.Repeat("a", 32)
	someUUID     = "01234567-0123-0123-0123-0123456789ab"
	stagedStamp  = "_computed/" + hex32 + hex32 + ".sig"
	stagedOfEach = []string{
		"data/" + hex32 + "-lk.lance", sidecarName("data/"+hex32+"-lk.lance", 1), "_indices/" + someUUID + "/zonemap.lance",
		"_transactions/1-" + someUUID + ".txn", stagedStamp, "_versions/.tmp-lk-A",
	}
)

func stage(t *testing.T, table *Table, names ...string) {
	for _, name := range names {
		if err := store.WriteAll(t.Context(), table.Store, name, nil); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSweepWaitsForTheOwnerAndSparesItsCommits(t *testing.T) {
	table, root := newTestTable(t)
	end := table.Journal()
	for range 2 {
		if err := table.Append(t.Context(), oneRow()); err != nil {
			t.Fatal(err)
		}
	}
	committed := slices.DeleteFunc(filesUnder(root), func(name string) bool { return strings.HasSuffix(name, ".journal") })
	stage(t, table, stagedOfEach...)
	sweepAnew(t, root, 0)
	end(true)
	sweepAnew(t, root, len(stagedOfEach))
	if left := filesUnder(root); !slices.Equal(left, committed) {
		t.Errorf("left %v, want %v", left, committed)
	}
}

func TestSweepRemovesOnlyNamesOfOurs(t *testing.T) {
	table, root := newTestTable(t)
	foreign := []string{"data/" + hex32 + ".lance", "_deletions/0-1-2.arrow", "_refs/tags/a.json", "_versions/.tmpA", "notes.txt"}
	stage(t, table, foreign...)
	stage(t, table, stagedOfEach...) // ours by name, but in no journal
	want := filesUnder(root)
	journal := "lancekeeper-journal 1 \n"
	for _, name := range append(foreign, descending.manifestPath(1), "data", "data/../notes.txt") {
		journal += fmt.Sprintf("9 %s\n", name)
	}
	abandon(t, root, journal)
	sweepAnew(t, root, 0)
	if left := filesUnder(root); !slices.Equal(left, want) {
		t.Errorf("left %v, want %v", left, want)
	}
}

// abandon leaves a journal that is too old to have an owner anywhere.
func abandon(t *testing.T, root, journal string) {
	name := "_lancekeeper/A.journal"
	if err := store.WriteAll(t.Context(), store.NewLocal(root), name, []byte(journal)); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(filepath.Join(root, name), longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
}

var longAgo = time.Now().AddDate(0, 0, -8)

func TestSweepDistrustsAJournalFromAnotherHistory(t *testing.T) {
	table, root := newTestTable(t)
	if err := table.Append(t.Context(), oneRow()); err != nil {
		t.Fatal(err)
	}
	abandon(t, root, "lancekeeper-journal 1 \n99 "+DataPath(must(table.Head(t.Context())).Fragments()[0].GetFiles()[0])+"\n")
	sweepAnew(t, root, 0)
}

func TestSweepLeavesAJournalOfALaterFormat(t *testing.T) {
	table, root := newTestTable(t)
	stage(t, table, stagedOfEach[0])
	abandon(t, root, "lancekeeper-journal 2 \n1 "+stagedOfEach[0]+"\n")
	want := filesUnder(root)
	sweepAnew(t, root, 0)
	if left := filesUnder(root); !slices.Equal(left, want) {
		t.Errorf("left %v, want %v", left, want)
	}
}

func TestSweepRemovesNothingPastAnUnreadableVersion(t *testing.T) {
	table, root := newTestTable(t)
	end := table.Journal()
	if err := table.Append(t.Context(), oneRow()); err != nil {
		t.Fatal(err)
	}
	end(true)
	if err := os.Truncate(filepath.Join(root, descending.manifestPath(2)), 10); err != nil {
		t.Fatal(err)
	}
	if removed, err := table.Sweep(t.Context()); removed != 0 || err == nil {
		t.Errorf("removed %d files: %v", removed, err)
	}
	sweepAnew(t, root, 0) // and does not try again
}

func TestSweepOfASignatureFileWaitsOutAHold(t *testing.T) {
	table, root := newTestTable(t)
	end := table.Journal()
	stage(t, table, stagedStamp)
	end(true)
	release := must(store.NewLocal(root).Hold(t.Context(), func() {}))
	sweepAnew(t, root, 0)
	release()
	sweepAnew(t, root, 1)
}

func TestATidyPassLeavesNoJournal(t *testing.T) {
	table, root := newTestTable(t)
	table.Journal()(false)
	if _, err := os.Stat(filepath.Join(root, "_lancekeeper")); err == nil {
		t.Error("a pass that wrote nothing made a folder")
	}
	end := table.Journal()
	if err := table.Append(t.Context(), oneRow()); err != nil {
		t.Fatal(err)
	}
	if hasLeftovers := end(false); hasLeftovers || len(filesUnder(root+"/_lancekeeper")) > 0 {
		t.Errorf("left %v", filesUnder(root))
	}
}

func TestAnInterruptedJobLeavesNoJournalOnceDiscarded(t *testing.T) {
	table, root := newTestTable(t)
	before := filesUnder(root)
	end, mailbox := table.Journal(), table.NewMailbox()
	if err := mailbox.Post(t.Context(), 0, nil); err != nil {
		t.Fatal(err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if table.Store.Remove(stopped, mailbox.resultPath(0)) == nil {
		t.Fatal("the result was removed after the stop")
	}
	if err := mailbox.Discard(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if hasLeftovers, left := end(false), filesUnder(root); hasLeftovers || !slices.Equal(left, before) {
		t.Errorf("hasLeftovers is %v; left %v, want %v", hasLeftovers, left, before)
	}
}
