package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"lancekeeper/engine"
	"lancekeeper/policy"
)

// This example declares a computed column on a table of three orders, and fills it.
func Example() {
	// The engine takes a table's absolute path or s3:// URL. This one is a scratch copy.
	folder, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	table := folder + "/orders.lance"
	if err := os.CopyFS(table, os.DirFS("testdata/orders.lance")); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	e := engine.New(engine.Options{})
	defer e.Close()

	dataType, _, err := e.Declare(ctx, table, "total", "price * quantity")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("declared total as", dataType)

	// An empty config gives the default rules. policy.Load reads one from a file.
	rules, _ := new(policy.Config).Rules(table)

	// The second call finds nothing to do.
	for range 2 {
		report := e.CatchUp(ctx, engine.Request{Table: table, Rules: rules})
		if report.Err != nil {
			log.Fatal(report.Err)
		}
		for _, column := range report.Columns {
			fmt.Printf("%s is %s: wrote %d rows\n", column.Name, column.State, column.RowsWritten)
		}
	}

	// Output:
	// declared total as double
	// total is current: wrote 3 rows
	// total is current: wrote 0 rows
}
