package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/spf13/cobra"

	"lancekeeper/daemon"
	"lancekeeper/engine"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

const demoTable = "orders.lance"

var demoSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "item", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "price", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
	{Name: "quantity", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
}, nil)

var demoColumns = [][2]string{
	{"total", "price * quantity"},
	{"large", "total >= 100"},
	{"label", "upper(item)"},
}

const (
	demoFirstRows = `[{"id": 1, "item": "kettle", "price": 34.5, "quantity": 2},
		{"id": 2, "item": "teapot", "price": 18.25, "quantity": 6},
		{"id": 3, "item": "strainer", "price": 4.75, "quantity": 3}]`
	demoLaterRows = `[{"id": 4, "item": "samovar", "price": 210, "quantity": 1},
		{"id": 5, "item": "cup", "price": 6.5, "quantity": 12}]`
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Make a sample table and watch the daemon fill it",
		Long: `Make a LanceDB database in DIR (default ./lancekeeper-demo) with the table orders,
run the daemon on it, append rows and show them being filled.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			dir, err := demoFolder(command.Context(), args)
			if err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			d := &demo{app: a, location: strings.TrimSuffix(dir, "/") + "/" + demoTable}
			if err := d.play(ctx); err != nil {
				return err
			}
			d.sayf("It is a real table. In Python: lancedb.connect(%q).open_table(\"orders\").to_arrow()", dir)
			return nil
		},
	}
}

// demoFolder makes the table's folder. It never touches an existing one: a
// second demo without a DIR moves on to lancekeeper-demo-2.
func demoFolder(ctx context.Context, args []string) (string, error) {
	for n := 1; ; n++ {
		name := "lancekeeper-demo"
		if len(args) > 0 {
			name = args[0]
		} else if n > 1 {
			name = fmt.Sprintf("%s-%d", name, n)
		}
		dir, err := store.Resolve(name, "")
		if err != nil {
			return "", usageError(err)
		}
		if err = claimDemoTable(ctx, dir); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
		if len(args) > 0 {
			return "", usageError(fmt.Errorf("%s already has a table orders; choose another folder", dir))
		}
	}
}

// claimDemoTable fails with fs.ErrExist if its place is taken.
func claimDemoTable(ctx context.Context, dir string) error {
	if store.IsLocal(dir) {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		return os.Mkdir(filepath.Join(dir, demoTable), 0o777)
	}
	s, err := store.At(dir)
	if err != nil {
		return usageError(err)
	}
	entries, err := s.List(ctx, demoTable)
	if len(entries) > 0 {
		return fs.ErrExist
	}
	return err
}

type demo struct {
	*app
	location string
	table    *lance.Table
}

func (d *demo) sayf(format string, args ...any) { _, _ = fmt.Fprintf(d.stdout, format+"\n", args...) }

func (d *demo) play(ctx context.Context) error {
	if err := d.create(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	reports, stopped := make(chan engine.Report), make(chan struct{})
	go func() {
		defer close(stopped)
		config := &policy.Config{Poll: 200 * time.Millisecond} // for S3
		// Run fails only if it cannot listen, and the demo gives it no address.
		_ = daemon.Run(ctx, daemon.Options{Paths: []string{d.location}, Config: config, Passed: func(r engine.Report) {
			select {
			case reports <- r:
			case <-ctx.Done():
			}
		}})
	}()
	defer func() { cancel(); <-stopped }()

	d.sayf("The daemon starts and catches up.")
	if err := d.awaitFill(ctx, reports); err != nil {
		return err
	}
	d.sayf("A writer appends two rows, without the computed columns. Nobody calls refresh.")
	if err := d.append(ctx, demoLaterRows); err != nil {
		return err
	}
	return d.awaitFill(ctx, reports)
}

func (d *demo) create(ctx context.Context) error {
	s, err := store.At(d.location)
	if err != nil {
		return err
	}
	if d.table, err = lance.Create(ctx, s, demoSchema); err != nil {
		return err
	}
	if err := d.append(ctx, demoFirstRows); err != nil {
		return err
	}
	d.sayf("Made %s with three computed columns:", d.location)
	for _, column := range demoColumns {
		if _, _, err := engine.New(engine.Options{}).Declare(ctx, d.location, column[0], column[1]); err != nil {
			return err
		}
		d.sayf("  %s = %s", column[0], column[1])
	}
	return d.show(ctx)
}

func (d *demo) append(ctx context.Context, rows string) error {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, demoSchema, strings.NewReader(rows))
	if err != nil {
		return err
	}
	return d.table.Append(ctx, batch)
}

func (d *demo) awaitFill(ctx context.Context, reports <-chan engine.Report) error {
	for started := time.Now(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-reports:
			if r.State != engine.Current && r.State != engine.Pending {
				return errors.Join(r.Err, writeText(d.stderr, document{Tables: []engine.Report{r}}, describePass), errors.New("the demo's table was not filled"))
			}
			if r.Commits > 0 {
				d.sayf("Filled %s later, as of version %d:", time.Since(started).Round(time.Millisecond), r.Version)
				return d.show(ctx)
			}
		}
	}
}

// show prints the table as it is on disk.
func (d *demo) show(ctx context.Context) error {
	head, err := d.table.Head(ctx)
	if err != nil {
		return err
	}
	lines := []string{""}
	for _, field := range head.Fields() {
		lines[0] += "\t" + field.Name
	}
	for _, fragment := range head.Fragments() {
		rows := make([]string, fragment.GetPhysicalRows())
		reader := d.table.ReadFragment(fragment)
		defer func() { _ = reader.Close() }()
		for _, field := range head.Fields() {
			cursor, err := reader.Cursor(ctx, field)
			if err != nil {
				return err
			}
			values, err := cursor.Read(0, len(rows))
			if err != nil {
				return err
			}
			for i := range rows {
				rows[i] += "\t" + values.ValueStr(i)
			}
		}
		lines = append(lines, rows...)
	}
	w := tabwriter.NewWriter(d.stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(w, "\n%s\n\n", strings.Join(lines, "\n"))
	return w.Flush()
}
