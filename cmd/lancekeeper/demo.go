package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/spf13/cobra"

	"lancekeeper/daemon"
	"lancekeeper/engine"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/store"
	"lancekeeper/policy"
)

const demoTable, demoCopy = "orders.lance", "large_orders.lance"

var demoSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "item", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "price", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
	{Name: "quantity", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
	{Name: "size", Type: arrow.BinaryTypes.String, Nullable: true},
}, nil)

var demoColumns = [][2]string{
	{"total", "price * quantity"},
	{"large", "total >= 100"},
	{"label", "upper(item)"},
	{"litres", "CAST(size AS DOUBLE)"},
}

const (
	demoFirstRows = `[{"id": 1, "item": "kettle", "price": 34.5, "quantity": 2, "size": "1.7"},
		{"id": 2, "item": "teapot", "price": 18.25, "quantity": 6, "size": "0.9"},
		{"id": 3, "item": "strainer", "price": 4.75, "quantity": 3}]`
	demoLaterRows = `[{"id": 4, "item": "samovar", "price": 210, "quantity": 1, "size": "4,5"},
		{"id": 5, "item": "cup", "price": 6.5, "quantity": 12, "size": "0.2"}]`
	demoBetterLitres = "CAST(replace(size, ',', '.') AS DOUBLE)"

	demoDefaults = "poll: 200ms # for S3\ndefaults: {zone_maps: [price]}\n"
	demoDerive   = "tables: [{path: %q, zone_maps: off, derive: {from: %q, key: id, carry: [label, total], where: large}}]\n"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Make a sample table and watch the daemon fill it",
		Long: `Make a LanceDB database in DIR (default ./lancekeeper-demo) with the table orders,
and run the daemon on it. It shows SQL columns being filled, a derived table following
an append, a failed row, a changed definition and a zone map. It needs no Python.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			dir, err := demoFolder(command.Context(), args)
			if err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			d := &demo{app: a, orders: strings.TrimSuffix(dir, "/") + "/" + demoTable}
			if err := d.play(ctx, dir); err != nil {
				return err
			}
			d.sayf("\nIt is a real table. In Python: lancedb.connect(%q).open_table(\"orders\").to_arrow()", dir)
			d.sayf("For chunks, embeddings and search indexes, see docs/tutorial.md.")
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
	orders string
	table  *lance.Table // of orders
	tables []string     // orders, and then its copy
	config *policy.Config
	engine *engine.Engine
}

func (d *demo) sayf(format string, args ...any) { _, _ = fmt.Fprintf(d.stdout, format+"\n", args...) }

func (d *demo) play(ctx context.Context, dir string) error {
	scratch, err := os.MkdirTemp("", "lancekeeper-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := d.configure(ctx, dir, filepath.Join(scratch, "config.yaml")); err != nil {
		return err
	}
	d.engine = engine.New(engine.Options{StateDir: scratch})
	defer d.engine.Close()
	if err := d.create(ctx); err != nil {
		return err
	}
	if err := d.runDaemon(ctx, scratch); err != nil {
		return err
	}
	d.sayf("5. The daemon stops. After a last `lancekeeper once`, `lancekeeper status` shows the zone map too:\n")
	d.engine.CatchUp(ctx, d.request(d.orders)) // status reports whatever this leaves
	return d.writeReports(document{Tables: []engine.Report{d.engine.Status(ctx, d.request(d.orders))}}, false, describeStatus)
}

// configure leaves out the copy if its name is taken, or if a config would read its path as a glob.
func (d *demo) configure(ctx context.Context, dir, file string) (err error) {
	config, derived := demoDefaults, strings.TrimSuffix(d.orders, demoTable)+demoCopy
	if d.tables = []string{d.orders}; !strings.ContainsAny(dir, `*?[\`) && !isTable(ctx, derived) {
		config += strings.ReplaceAll(fmt.Sprintf(demoDerive, derived, d.orders), "$", "$$")
		d.tables = append(d.tables, derived)
	}
	if err = os.WriteFile(file, []byte(config), 0o600); err == nil {
		d.config, err = policy.Load(file)
	}
	return err
}

func (d *demo) request(table string) engine.Request {
	rules, _ := d.config.Rules(table)
	return engine.Request{Table: table, Rules: rules}
}

func (d *demo) runDaemon(ctx context.Context, stateDir string) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	// Run fails only if it cannot listen, and the demo gives it no address.
	running.Go(func() { _ = daemon.Run(ctx, daemon.Options{Paths: d.tables, Config: d.config, StateDir: stateDir}) })
	defer func() { cancel(); running.Wait() }()

	d.sayf("2. The daemon starts and catches up. Its config asks for a zone map, and a copy of the large orders.")
	if err := d.waitAndShow(ctx, d.tables...); err != nil {
		return err
	}
	d.sayf("3. A writer appends two rows, without the computed columns. Nobody calls refresh.")
	if err := d.append(ctx, demoLaterRows); err != nil {
		return err
	}
	if err := d.waitAndShow(ctx, d.tables...); err != nil {
		return err
	}
	d.sayf("4. The bad row held up no other. A changed definition mends it: litres = %s", demoBetterLitres)
	if _, err := d.engine.Define(ctx, d.orders, "litres", demoBetterLitres, true); err != nil {
		return err
	}
	return d.waitAndShow(ctx, d.orders)
}

func (d *demo) create(ctx context.Context) error {
	s, err := store.At(d.orders)
	if err != nil {
		return err
	}
	if d.table, err = lance.Create(ctx, s, demoSchema); err != nil {
		return err
	}
	if err := d.append(ctx, demoFirstRows); err != nil {
		return err
	}
	d.sayf("1. Made %s with four computed columns:", d.orders)
	for _, column := range demoColumns {
		if _, _, err := d.engine.Declare(ctx, d.orders, column[0], column[1]); err != nil {
			return err
		}
		d.sayf("   %s = %s", column[0], column[1])
	}
	d.sayf("")
	return d.show(ctx, d.orders)
}

func (d *demo) append(ctx context.Context, rows string) error {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, demoSchema, strings.NewReader(rows))
	if err != nil {
		return err
	}
	return d.table.Append(ctx, batch)
}

// waitAndShow does what the commands wait and errors do, and prints the tables.
func (d *demo) waitAndShow(ctx context.Context, tables ...string) error {
	started := time.Now()
	for _, table := range tables {
		r := d.engine.Wait(ctx, d.request(table), started.Add(time.Minute))
		if r.Unfinished || r.State != engine.Current && r.State != engine.Pending && r.State != engine.FailedRows {
			return errors.Join(r.Err, writeText(d.stderr, document{Tables: []engine.Report{r}}, describePass), errors.New("the demo's table was not filled"))
		}
	}
	d.sayf("   `lancekeeper wait` returns %s later:\n", time.Since(started).Round(time.Millisecond))
	for _, table := range tables {
		if err := d.show(ctx, table); err != nil {
			return err
		}
	}
	return d.engine.Errors(ctx, d.request(d.orders), []string{"id"}, func(row engine.FailedRow) error {
		d.sayf("   `lancekeeper errors`: %s failed on id %s: %s\n", row.Column, row.Values["id"], row.Error)
		return nil
	}).Err
}

// show prints a table as it is on disk. The demo deletes no rows.
func (d *demo) show(ctx context.Context, location string) error {
	s, err := store.At(location)
	if err != nil {
		return err
	}
	table := lance.NewTable(s)
	head, err := table.Head(ctx)
	if err != nil {
		return err
	}
	fields := slices.DeleteFunc(slices.Clone(head.Fields()), func(f *schema.Field) bool { return f.Name == "source_fingerprint" })
	lines := []string{""}
	for _, field := range fields {
		lines[0] += "\t" + field.Name
	}
	for _, fragment := range head.Fragments() {
		rows := make([]string, fragment.GetPhysicalRows())
		reader := table.ReadFragment(fragment)
		defer func() { _ = reader.Close() }()
		for _, field := range fields {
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
	w := tabwriter.NewWriter(d.stdout, 0, 0, 3, ' ', 0)
	d.sayf("   %s, version %d", path.Base(location), head.Version())
	_, _ = fmt.Fprintf(w, "%s\n\n", strings.Join(lines, "\n"))
	return w.Flush()
}
