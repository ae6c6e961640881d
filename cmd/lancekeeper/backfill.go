package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/internal/store"
)

func (a *app) backfillCommand() *cobra.Command {
	var t targets
	var request engine.Backfill
	var types []string
	var asJSON bool
	command := &cobra.Command{
		Use:   "backfill TABLE --from FILE",
		Short: "Add or update columns from outside data",
		Long: `Add columns to a table, or update existing ones, from Parquet, Arrow IPC, CSV,
JSON Lines or another Lance table. Rows are matched by --on KEY, or else by the
source's _rowaddr column, in any order. All of it is committed, or nothing.`,
		Example: "  lancekeeper backfill ./db/docs.lance --from scores.parquet --on id\n" +
			"  lancekeeper backfill ./db/docs.lance --from fixes.csv --on id --columns title --update",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := t.resolve(args); err != nil {
				return err
			}
			if err := completeBackfill(&request, t, types); err != nil {
				return usageError(err)
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e, bar := a.newEngine(t.config), newProgressBar(a.stderr)
			request.Progress = bar.of(request.Table)
			report, err := e.Backfill(ctx, request)
			bar.close()
			if err != nil {
				return tableError(request.Table, err, engine.ErrBackfill)
			}
			result := backfillDocument{jsonFormat, request.DryRun, report, []engine.Report{}}
			if report.Followers != nil && !request.DryRun {
				result.Tables = append(result.Tables, e.CatchUp(ctx, engine.Request{Table: request.Table, Rules: request.Rules, Columns: report.Followers}))
			}
			if asJSON {
				err = a.writeJSON(result)
			} else {
				_, err = describeBackfill(request, result).WriteTo(a.stdout)
			}
			return errors.Join(err, exitFor(result.Tables, true))
		},
	}
	flags := command.Flags()
	flags.StringVarP(&t.configFile, "config", "c", "", "config `file`, for the table's rules and the memory budget")
	flags.StringVar(&request.From, "from", "", "the source: a `file`, a folder of part files, or a Lance table")
	flags.StringVar(&request.Key, "on", "", "match rows by this `column` instead of by _rowaddr")
	flags.Uint64Var(&request.AtVersion, "at-version", 0, "the table's `version` that the row addresses belong to (default the newest)")
	flags.StringSliceVar(&request.Columns, "columns", nil, "take only these `names` from the source")
	flags.BoolVar(&request.Update, "update", false, "change existing columns in the matched rows")
	flags.StringArrayVar(&types, "type", nil, "state a new column's type, as `NAME=TYPE`; may be repeated")
	flags.StringSliceVar(&request.NotNull, "not-null", nil, "make the new columns of these `names` non-nullable")
	flags.StringVar(&request.Encoding, "encoding", "", "the `name` of a text file's encoding, such as windows-1252 (default UTF-8 or UTF-16)")
	flags.StringVar(&request.DateOrder, "date-order", "", "the `order` of dates such as 01/02/2024: dmy or mdy (default the only one that fits)")
	flags.StringVar(&request.TempDir, "temp-dir", "", "`folder` to spill to (default $TMPDIR)")
	flags.BoolVar(&request.DryRun, "dry-run", false, "match and check every row, and change nothing")
	flags.BoolVar(&asJSON, "json", false, "print the report as JSON")
	command.MarkFlagsMutuallyExclusive("on", "at-version")
	return command
}

func completeBackfill(request *engine.Backfill, t targets, types []string) (err error) {
	if request.From == "" {
		return errors.New("name the source with --from")
	}
	if request.From, err = store.Resolve(request.From, ""); err != nil {
		return err
	}
	request.Table, request.Types = t.given[0], map[string]string{}
	request.Rules, _ = t.config.Rules(request.Table)
	for i, name := range request.Columns {
		request.Columns[i] = strings.TrimSpace(name)
	}
	for _, stated := range types {
		name, dataType, ok := strings.Cut(stated, "=")
		if !ok {
			return fmt.Errorf("--type %q: write it as NAME=TYPE, such as zip=string", stated)
		}
		request.Types[strings.TrimSpace(name)] = dataType
	}
	return nil
}

type backfillDocument struct {
	Format int  `json:"format"`
	DryRun bool `json:"dry_run"`
	engine.BackfillReport
	// Tables holds the pass that filled the dependent columns, if there was one.
	Tables []engine.Report `json:"tables"`
}

func describeBackfill(request engine.Backfill, r backfillDocument) *text {
	verb := map[[2]bool]string{
		{false, false}: "added", {true, false}: "updated", {false, true}: "would add", {true, true}: "would update",
	}[[2]bool{request.Update, request.DryRun}]
	out := &text{}
	out.linef("%s: version %d", r.Table, r.Version)
	for _, c := range r.Columns {
		out.linef("  %s %s (%s)", verb, c.Name, c.Type)
	}
	for _, name := range r.Untyped {
		out.linef("  left out %s, which holds only nulls; to add it, state its type with --type and name it in --columns", name)
	}
	out.linef("  %s matched; new files for %s", count(r.RowsMatched, "row"), count(r.FragmentsWritten, "fragment"))
	if r.SourceRowsUnmatched > 0 {
		out.linef("  %s of the source's %s matched nothing, starting with %s",
			grouped(r.SourceRowsUnmatched), count(r.SourceRows, "row"), strings.Join(r.Unmatched, ", "))
	}
	for _, followed := range r.Tables {
		describePass(out, followed)
	}
	return out
}
