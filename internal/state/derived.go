package state

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// Derived is the folder of a derived table's cache: a document in the format of the
// state file, the files that it names, and the function's workspace. An empty one holds nothing.
type Derived string

// Derived returns a table's folder, which need not exist.
func (d Dir) Derived(table string) Derived {
	if d == "" {
		return ""
	}
	return Derived(strings.TrimSuffix(d.path(table), ".state") + ".derived")
}

func (d Derived) path() string { return filepath.Join(string(d), "compared.state") }

// Make creates the folder. It is private, because error messages quote the table's values.
func (d Derived) Make() error { return os.MkdirAll(string(d), 0o700) }

// Load reports whether there was an intact document to read.
func (d Derived) Load(document any) bool {
	data, err := os.ReadFile(d.path())
	_, body, _ := bytes.Cut(data, []byte("\n"))
	return d != "" && err == nil && bytes.HasPrefix(data, header(1, body)) && json.Unmarshal(body, document) == nil
}

// Save replaces the document.
func (d Derived) Save(document any) error {
	body, err := json.Marshal(document)
	if err != nil || d == "" {
		return err
	}
	return replaceFile(d.path(), append(header(1, body), body...))
}

// Workspace returns the folder of the function's work in progress.
func (d Derived) Workspace() Workspace {
	if d == "" {
		return ""
	}
	return Workspace(filepath.Join(string(d), "function"))
}

// Clear removes the folder. What stays only takes space.
func (d Derived) Clear() { _ = os.RemoveAll(string(d)) }
