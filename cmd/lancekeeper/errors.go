package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
	"lancekeeper/internal/lance"
)

func (a *app) errorsCommand() *cobra.Command {
	var t targets
	var selected []string
	var asJSON bool
	command := &cobra.Command{
		Use:   "errors [PATH...]",
		Short: "List every row that has failed",
		Long: `List every row on which an expression or a function has failed, with its message.
It only reads. A function's messages are in the state folder of the process that called it.

Exit codes: 0 the list is complete; 3 a blocked table or column could not be checked.`,
		Example: "  lancekeeper errors ./db/docs.lance --select id,title",
		RunE: func(command *cobra.Command, args []string) error {
			if err := t.resolve(args); err != nil {
				return err
			}
			ctx, stop := a.untilSignal(command.Context())
			defer stop()
			e := a.newEngine(t.config)
			defer e.Close()
			out := bufio.NewWriter(a.stdout)
			write := failedRowWriter(out, selected, asJSON)
			var problems []error
			for _, table := range t.find(ctx) {
				r := engine.Report{Err: table.err}
				if table.err == nil {
					r = e.Errors(ctx, engine.Request{Table: table.location, Rules: table.rules}, selected, write)
				}
				if r.Err != nil && (table.named || !errors.Is(r.Err, lance.ErrNoTable)) {
					problems = append(problems, tableError(table.location, r.Err, engine.ErrSelect))
				}
				for _, c := range r.Columns {
					if c.State == engine.Blocked {
						problems = append(problems, exitError{exitSomethingLeft, errors.New(printable(fmt.Sprintf("%s: %s is blocked: %s", r.Table, c.Name, c.Reason)))})
					}
				}
			}
			if err := out.Flush(); err != nil || problems == nil {
				return err
			}
			first, _ := errors.AsType[exitError](problems[0])
			return exitError{first.code, errors.Join(problems...)}
		},
	}
	t.addFlag(command)
	command.Flags().StringSliceVar(&selected, "select", nil, "also show these `columns` of each row, such as id,title")
	command.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each row")
	return command
}

func failedRowWriter(out io.Writer, selected []string, asJSON bool) func(engine.FailedRow) error {
	if asJSON {
		encoder := json.NewEncoder(display.Escaping{Writer: out})
		encoder.SetEscapeHTML(false)
		return func(row engine.FailedRow) error { return encoder.Encode(row) }
	}
	return func(row engine.FailedRow) error {
		var values string
		for _, name := range selected {
			values += fmt.Sprintf(", %s = %s", name, row.Values[name])
		}
		var line text
		line.linef("%s: %s, row address %d%s: %s", row.Table, row.Column, row.Address, values, row.Error)
		_, err := line.WriteTo(out)
		return err
	}
}
