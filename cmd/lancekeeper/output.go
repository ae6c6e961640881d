package main

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"strings"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
	"lancekeeper/internal/namespace"
)

const jsonFormat = display.JSONFormat

type document struct {
	Format     int             `json:"format"`
	DryRun     *bool           `json:"dry_run,omitempty"`
	Tables     []engine.Report `json:"tables"`
	PassedOver []passedOver    `json:"passed_over,omitempty"`
}

func (a *app) writeReports(doc document, asJSON bool, describe func(*text, engine.Report)) error {
	if !asJSON {
		return writeText(a.stdout, doc, describe)
	}
	doc.Format = jsonFormat
	return a.writeJSON(doc)
}

func (a *app) writeJSON(doc any) error { return display.WriteJSON(a.stdout, doc) }

// text collects output, to be written at once.
type text struct{ bytes.Buffer }

func writeText(w io.Writer, doc document, describe func(*text, engine.Report)) error {
	var out text
	if len(doc.Tables) == 0 {
		out.linef("No tables found.")
	}
	for _, r := range doc.Tables {
		describe(&out, r)
	}
	for _, p := range doc.PassedOver {
		out.linef("%s: passed over: %s", p.Table, p.Reason)
	}
	_, err := out.WriteTo(w)
	return err
}

// linef adds a line. Names and messages come from tables, so what could steer
// a terminal is escaped.
func (t *text) linef(format string, args ...any) {
	t.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

// rows lists the named rows out of a total.
func (t *text) rows(named []engine.Row, total int64) {
	for _, row := range named {
		t.linef("    row address %d (fragment %d, offset %d): %s", row.Address, row.Fragment, row.Offset, row.Error)
	}
	if more := total - int64(len(named)); more > 0 {
		t.linef("    and %s more", grouped(more))
	}
}

// heading starts a table's part of the output.
func (t *text) heading(r engine.Report) { t.linef("%s: %s", tableTitle(r), tableSummary(r)) }

// tableTitle is a table's location, with its name if its folder does not tell that.
func tableTitle(r engine.Report) string {
	if name := catalogName(r); name != "" && name+namespace.TableSuffix != path.Base(r.Table) {
		return fmt.Sprintf("%s (%s)", name, r.Table)
	}
	return r.Table
}

func catalogName(r engine.Report) string {
	return namespace.Table{Namespace: r.Namespace, Name: r.Name}.String()
}

func tableSummary(r engine.Report) string {
	switch {
	case r.Reason != "":
		return fmt.Sprintf("%s: %s", r.State, r.Reason)
	case len(r.Columns)+len(r.Indexes) == 0:
		return fmt.Sprintf("version %d, no computed columns", r.Version)
	case r.Commits > 0:
		return fmt.Sprintf("version %d, after %s", r.Version, count(r.Commits, "commit"))
	default:
		return fmt.Sprintf("version %d", r.Version)
	}
}

func printable(s string) string { return display.Printable(s) }

func printableLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

func count[N int | int64](n N, noun string) string { return display.Count(int64(n), noun) }

func grouped(n int64) string { return display.Grouped(n) }
