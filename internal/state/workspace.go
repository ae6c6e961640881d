package state

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lancekeeper/internal/computed"
)

// Workspace is the folder of one function column's work in progress. An empty one holds nothing.
type Workspace string

func (d Dir) functionsPath(table string) string {
	return strings.TrimSuffix(d.path(table), ".state") + ".functions"
}

// Workspace returns a function column's folder, which need not exist.
func (d Dir) Workspace(table string, c *computed.Column) Workspace {
	return Workspace(filepath.Join(d.functionsPath(table), folderName(c.Declaration)))
}

// folderName hashes the salt, which comes from the table and so is not safe as a file name.
func folderName(d *computed.Declaration) string {
	sum := sha256.Sum256([]byte(d.Salt))
	return fmt.Sprintf("%x", sum[:8])
}

// KeepWorkspaces removes all of the table's workspaces except those in kept.
func (d Dir) KeepWorkspaces(table string, kept []Workspace) {
	entries, err := os.ReadDir(d.functionsPath(table))
	if err != nil {
		return
	}
	for _, e := range entries {
		if path := filepath.Join(d.functionsPath(table), e.Name()); !slices.Contains(kept, Workspace(path)) {
			_ = os.RemoveAll(path) // what stays only takes space
		}
	}
	_ = os.Remove(d.functionsPath(table)) // if empty
}

// progress is how fast a running process computes a column.
type progress struct {
	Format        int     `json:"format"`
	RowsPerSecond float64 `json:"rows_per_second"`
	// Expires is when the process counts as gone, unless it has written again.
	Expires time.Time `json:"expires"`
}

const progressFormat = 1

func (w Workspace) progressPath() string { return filepath.Join(string(w), "progress.json") }

// SaveProgress publishes a rate for other processes to read, until validFor has passed.
func (w Workspace) SaveProgress(rowsPerSecond float64, validFor time.Duration) error {
	data, err := json.Marshal(progress{progressFormat, rowsPerSecond, time.Now().Add(validFor)})
	if err != nil {
		return err
	}
	return replaceFile(w.progressPath(), data)
}

// EndProgress says that nobody is computing the column any more.
func (w Workspace) EndProgress() {
	if w != "" {
		_ = os.Remove(w.progressPath()) // it would expire anyway
	}
}

// RowsPerSecond is 0 unless a process is computing the column.
func (w Workspace) RowsPerSecond() float64 {
	var p progress
	data, err := os.ReadFile(w.progressPath())
	if w == "" || err != nil || json.Unmarshal(data, &p) != nil || p.Format != progressFormat || time.Now().After(p.Expires) {
		return 0
	}
	return p.RowsPerSecond
}
