package policy

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"lancekeeper/internal/store"
)

// Config is a config file. The zero value is the config of having none.
type Config struct {
	// Workers and Memory (in bytes) are 0 if the file does not set them.
	Workers int
	Memory  int64
	// Listen is the address of the HTTP listener, if there is to be one.
	Listen string
	// Poll is how often to check tables that send no events. PollAlways polls every table.
	Poll       time.Duration
	PollAlways bool

	ray      *Ray
	defaults tableSettings
	entries  []entry
	// These index entries, so that finding a table's rules costs the same however many tables are listed.
	byPath   map[string]int
	patterns []int
}

// Paths returns the resolved locations that the file lists.
func (c *Config) Paths() []string {
	var paths []string
	for _, e := range c.entries {
		paths = append(paths, e.path)
	}
	return paths
}

// Load reads a config file. Its error lists every mistake with file and line.
func Load(name string) (*Config, error) {
	folder := filepath.Dir(name)
	if folder == "/dev/fd" { // an inherited file has no folder for relative paths to start from
		folder = "."
	}
	folder, err := store.Resolve(folder, "")
	if err != nil {
		return nil, err
	}
	data, err := readBounded(name)
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	d := &decoder{file: name, folder: folder, lookupEnv: os.LookupEnv}
	return d.config(data)
}

func (d *decoder) config(data []byte) (*Config, error) {
	root, err := d.parse(data)
	if err != nil {
		return nil, err
	}
	c := &Config{byPath: map[string]int{}}
	d.mapping(root, keys{
		"workers":  value(d, &c.Workers, parseWorkers),
		"memory":   value(d, &c.Memory, parseMemory),
		"listen":   value(d, &c.Listen, ParseListen),
		"poll":     value(d, &c.Poll, parsePoll),
		"watch":    value(d, &c.PollAlways, oneOf(map[string]bool{"auto": false, "poll": true})),
		"ray":      func(n ast.Node) { c.ray = d.ray(n) },
		"defaults": func(n ast.Node) { d.mapping(n, d.tableKeys(&c.defaults)) },
		"tables": func(n ast.Node) {
			d.sequence(n, func(item ast.Node) { c.add(d.entry(item, c)) })
		},
	})
	if err := errors.Join(d.mistakes...); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) add(e entry) {
	c.byPath[e.path] = len(c.entries)
	if hasGlob(e.path) || strings.Contains(e.path, `\`) {
		c.patterns = append(c.patterns, len(c.entries))
	}
	c.entries = append(c.entries, e)
}

func (d *decoder) columnKeys(s *columnSettings) keys {
	return keys{
		"on_input_change": optional(d, &s.contract, oneOf(map[string]contract{"auto": auto, "recompute": recompute, "keep": keep})),
		"on_error":        optional(d, &s.stops, oneOf(map[string]bool{"skip": false, "stop": true})),
	}
}

func (d *decoder) tableKeys(s *tableSettings) keys {
	return d.columnKeys(&s.all).with(keys{
		"settle":         optional(d, &s.settle, parseDuration),
		"max_delay":      optional(d, &s.maxDelay, parseDuration),
		"give_way":       optional(d, &s.giveWay, parseDuration),
		"commit_gap":     optional(d, &s.commitGap, parseDuration),
		"index_gap":      optional(d, &s.indexGap, parseDuration),
		"zone_maps":      func(n ast.Node) { s.zoneMaps = d.zoneMaps(n) },
		"external_blobs": func(n ast.Node) { s.externalBlobs = new(d.list(n, d.parseLocation)) },
		"catch_up":       value(d, &s.catchUp, parseSchedule),
		"time_zone":      value(d, &s.zone, parseZone),
		"upkeep":         func(n ast.Node) { d.upkeep(n, &s.upkeep) },
		"indexes":        func(n ast.Node) { s.upkeep.declared = d.indexes(n) },
	})
}

func (d *decoder) entry(n ast.Node, earlier *Config) entry {
	var e entry
	readPath := value(d, &e.path, d.parsePattern)
	before := len(d.mistakes)
	if d.isScalar(n) {
		readPath(n)
	} else {
		d.mapping(n, d.tableKeys(&e.tableSettings).with(keys{
			"path":    readPath,
			"url":     value(d, &e.url, d.parseLocation),
			"exclude": func(n ast.Node) { e.exclude = d.list(n, d.parseExclude) },
			"columns": func(n ast.Node) { e.named = d.columns(n) },
			"derive":  func(n ast.Node) { e.derive = d.derive(n) },
		}))
	}
	switch _, listed := earlier.byPath[e.path]; {
	case len(d.mistakes) > before:
	case e.path == "":
		d.mistake(n, errors.New("this entry of tables has no path"))
	case e.url != "" && hasGlob(e.path):
		d.mistake(n, errors.New("url needs a path without wildcards: give each database its own entry"))
	case listed:
		d.mistake(n, fmt.Errorf("%s is listed twice; merge the two entries", e.path))
	case e.derive != nil:
		if err := earlier.checkDerived(e); err != nil {
			d.mistake(n, err)
		}
	}
	if len(d.mistakes) > before {
		e.derive = nil // so that no later check follows a cycle
	}
	return e
}

// list reads a sequence of values, or a single one.
func (d *decoder) list(n ast.Node, parse func(string) (string, error)) (items []string) {
	read := func(n ast.Node) {
		var item string
		value(d, &item, parse)(n)
		items = append(items, item)
	}
	if d.isScalar(n) {
		read(n)
	} else {
		d.sequence(n, read)
	}
	return items
}

func (d *decoder) parseExclude(text string) (string, error) {
	if path.Base(text) != text {
		return d.parsePattern(text)
	}
	return text, checkGlob(text)
}

// zoneMaps reads on, off, or a list of columns.
func (d *decoder) zoneMaps(n ast.Node) *zoneMapSettings {
	s := &zoneMapSettings{}
	if d.isScalar(n) {
		value(d, &s.off, func(text string) (bool, error) {
			off, err := oneOf(map[string]bool{"on": false, "true": false, "off": true, "false": true})(text)
			if err != nil {
				err = fmt.Errorf("%q is neither on nor off; write a list of columns as [%s]", text, text)
			}
			return off, err
		})(n)
		return s
	}
	s.columns = d.list(n, func(text string) (string, error) { return text, nil })
	return s
}

func (d *decoder) columns(n ast.Node) map[string]columnSettings {
	named := map[string]columnSettings{}
	d.pairs(n, func(name string, _, settings ast.Node) {
		var s columnSettings
		d.mapping(settings, d.columnKeys(&s).with(keys{
			"schedule": value(d, &s.schedule, parseSchedule),
			"ray":      func(n ast.Node) { d.placement(n, &s.placement) },
			"function": func(n ast.Node) { s.function = d.function(n) },
			"sql":      value(d, &s.sql, parseSQL),
		}))
		if s.function != nil && s.sql != "" {
			d.mistake(settings, fmt.Errorf("the column %q has both sql and function; keep one", name))
		}
		named[name] = s
	})
	return named
}

func (d *decoder) parseLocation(text string) (string, error) { return store.Resolve(text, d.folder) }

func (d *decoder) parsePattern(text string) (string, error) {
	if err := checkGlob(text); err != nil {
		return "", err
	}
	return d.parseLocation(text)
}
