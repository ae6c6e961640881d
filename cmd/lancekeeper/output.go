package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"lancekeeper/engine"
	"lancekeeper/internal/namespace"
)

// jsonFormat is the version of the JSON documents. Keys are only ever added.
const jsonFormat = 1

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

func (a *app) writeJSON(doc any) error {
	encoder := json.NewEncoder(escaping{a.stdout})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(doc)
}

// escaping is a writer of whole JSON documents or log records. It escapes what their
// encoders do not and a terminal would obey: DEL, 8-bit controls and changes of direction.
type escaping struct{ io.Writer }

func (w escaping) Write(p []byte) (int, error) {
	out := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r == '\n' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	if _, err := w.Writer.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}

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

// heading starts a table's part of the output, with its name if its folder does not tell that.
func (t *text) heading(r engine.Report) {
	if name := catalogName(r); name != "" && name+namespace.TableSuffix != path.Base(r.Table) {
		t.linef("%s (%s): %s", name, r.Table, tableSummary(r))
	} else {
		t.linef("%s: %s", r.Table, tableSummary(r))
	}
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

func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

func printableLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(int64(n)) + " " + noun
}

func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
