package engine

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/s3test"
)

func TestTheRequestsOfADaemonsPassOnS3(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	server, e := s3test.Start(), New(Options{Workers: 1})
	defer server.Close()
	defer e.Close()
	service := server.Service()
	e.open = func(location string) (store.Store, error) { return service.At(location) }
	columns := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arrow.PrimitiveTypes.Int64}}, nil)
	rows, _, _ := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(`[{"x": 1}]`))
	files, _ := e.open(bucketTable)
	writer, err := lance.Create(t.Context(), files, columns)
	check(err)
	_, _, err = e.Declare(t.Context(), bucketTable, "a", "x * 2")
	check(err)
	tickAfter := func(appends int, want State) []string {
		for range appends {
			check(writer.Append(t.Context(), rows))
		}
		server.Requests()
		if r := e.Tick(t.Context(), Request{Table: bucketTable}); r.State != want {
			t.Fatalf("got %+v", r)
		}
		return server.Requests()
	}
	tickAfter(1, Current)
	// One more lists the versions if the pass stalls after its commit.
	if requests := tickAfter(1, Current); len(requests) > 12+1 {
		t.Errorf("an append took %d requests: %q", len(requests), requests)
	}
	if requests := tickAfter(0, Current); len(requests) != 1 {
		t.Errorf("an idle pass took %q", requests)
	}
	check(writer.Append(t.Context(), rows))
	check(writer.Append(t.Context(), rows))
	server.Put("t.lance/_mem_wal/shard/wal/0", "") // the two versions might have set and unset a spec
	tickAfter(0, Blocked)
}
