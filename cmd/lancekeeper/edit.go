package main

import (
	"context"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/policy"
)

// editFlags serve the commands that change one column of one table.
type editFlags struct{ asJSON bool }

func (f *editFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVar(&f.asJSON, "json", false, "print what was changed as JSON")
}

// edit runs such a command. An error that matches wrongUse is the user's to correct.
func (a *app) edit(ctx context.Context, f editFlags, path string, wrongUse error,
	run func(ctx context.Context, e *engine.Engine, table string) (engine.Edit, error), describe func(engine.Edit) string) error {
	table, err := resolvePath(path)
	if err != nil {
		return usageError(err)
	}
	ctx, stop := a.untilSignal(ctx)
	defer stop()
	edit, err := run(ctx, a.newEngine(&policy.Config{}), table)
	if err != nil {
		return tableError(table, err, wrongUse)
	}
	if f.asJSON {
		edit.Columns = append([]string{}, edit.Columns...)
		return a.writeJSON(struct {
			Format int    `json:"format"`
			Table  string `json:"table"`
			engine.Edit
		}{jsonFormat, table, edit})
	}
	var out text
	out.linef("%s: %s", table, describe(edit))
	for _, index := range edit.DroppedIndexes {
		out.linef("  dropped the index %s", index)
	}
	_, err = out.WriteTo(a.stdout)
	return err
}
