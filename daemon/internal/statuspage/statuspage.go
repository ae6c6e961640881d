// Package statuspage serves what the daemon knows of its tables, as JSON and as a page.
package statuspage

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
)

// Status is what the daemon knows at one moment.
type Status struct {
	Now           time.Time
	ConfigRefused bool
	Tables        []Table
}

// Table is a table's latest report, and what the daemon is doing about it.
type Table struct {
	engine.Report
	Progress Progress
	Held     bool
}

// Progress is in rows of a backlog. Total is 0 without one, and so is the speed until it is known.
type Progress struct {
	Done, Total                int64
	RowsPerSecond, SecondsLeft float64
}

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	page = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(style) },
		"script":  func() template.JS { return template.JS(script) },
		"text":    display.Printable,
		"layout":  display.Layout,
		"step":    display.Step,
		"grouped": display.Grouped,
		"count":   display.Count,
		"rate":    display.Rate,
		"seconds": display.Seconds,
		"label":   label,
		"unnamed": func(c engine.ColumnReport) int64 { return max(c.RowsFailed-int64(len(c.Failures)), 0) },
	}).Parse(markup))

	// The browser runs our style and script and nothing else, whatever a name or a message holds.
	contentPolicy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'", hashSource(style), hashSource(script))
)

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// JSON serves the document of `status --json`.
func JSON(current func() Status) http.Handler {
	return serve("application/json", func(body *bytes.Buffer) error {
		reports := []engine.Report{}
		for _, t := range current().Tables {
			reports = append(reports, t.Report)
		}
		return display.WriteJSON(body, struct {
			Format int             `json:"format"`
			Tables []engine.Report `json:"tables"`
		}{display.JSONFormat, reports})
	})
}

// HTML serves the page.
func HTML(current func() Status) http.Handler {
	return serve("text/html; charset=utf-8", func(body *bytes.Buffer) error { return page.Execute(body, newView(current())) })
}

func serve(contentType string, write func(*bytes.Buffer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var body bytes.Buffer
		if err := write(&body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = body.WriteTo(w) // it fails only if the client has gone
	}
}
