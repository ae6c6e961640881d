package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"
	"github.com/robfig/cron/v3"

	"lancekeeper/internal/tidy"
)

// upkeepSettings are the keys `upkeep` and `indexes`. What is nil or empty is inherited.
type upkeepSettings struct {
	on, compact, indexes *bool
	keepVersions         *time.Duration // negative for all
	schedule             *schedule
	interpreter          string
	declared             map[string]tidy.Declared // by column; without a kind for "off"
}

// TurnOnUpkeep does what `upkeep: on` in defaults does.
func (c *Config) TurnOnUpkeep() { c.defaults.upkeep.on = new(true) }

// under lays more specific settings over s.
func (s upkeepSettings) under(more upkeepSettings, named bool) upkeepSettings {
	s.on, s.compact, s.indexes = cmp.Or(more.on, s.on), cmp.Or(more.compact, s.compact), cmp.Or(more.indexes, s.indexes)
	s.keepVersions, s.schedule = cmp.Or(more.keepVersions, s.keepVersions), cmp.Or(more.schedule, s.schedule)
	s.interpreter = cmp.Or(more.interpreter, s.interpreter)
	for column, index := range more.declared {
		if index.Named = named; s.declared == nil {
			s.declared = map[string]tidy.Declared{}
		}
		s.declared[column] = index
	}
	return s
}

func (s upkeepSettings) rules(zone *time.Location) (r tidy.Rules) {
	for _, column := range slices.Sorted(maps.Keys(s.declared)) {
		if s.declared[column].Kind != "" {
			r.Declared = append(r.Declared, s.declared[column])
		}
	}
	if override(&r.On, s.on); r.On {
		r.Compact, r.Indexes = s.compact == nil || *s.compact, s.indexes == nil || *s.indexes
		if s.keepVersions != nil && *s.keepVersions >= 0 {
			r.KeepVersions = s.keepVersions
		}
	}
	if r.IsActive() {
		r.Schedule, r.Interpreter = s.schedule.in(zone), cmp.Or(s.interpreter, defaultInterpreter())
	}
	return r
}

var parseSwitch = oneOf(map[string]bool{"on": true, "true": true, "off": false, "false": false})

// upkeep reads on, off, or a mapping, which turns it on.
func (d *decoder) upkeep(n ast.Node, s *upkeepSettings) {
	if resolved, _ := d.resolve(n); resolved == nil || d.isScalar(n) {
		optional(d, &s.on, parseSwitch)(n)
		return
	}
	s.on = new(true)
	d.mapping(n, keys{
		"compact":       optional(d, &s.compact, parseSwitch),
		"indexes":       optional(d, &s.indexes, parseSwitch),
		"keep_versions": optional(d, &s.keepVersions, parseRetention),
		"schedule":      value(d, &s.schedule, parseHours),
		"interpreter":   value(d, &s.interpreter, d.parseProgram),
	})
}

func (d *decoder) parseProgram(text string) (string, error) {
	if text = inHome(text); strings.Contains(text, "/") && !filepath.IsAbs(text) {
		text = filepath.Join(d.folder, text)
	}
	return parseNonEmpty(text)
}

var daysPattern = regexp.MustCompile(`^(\d{1,5}) *d(.*)$`)

func parseRetention(text string) (time.Duration, error) {
	if strings.EqualFold(text, "all") {
		return -1, nil
	}
	days, rest := 0, text
	if m := daysPattern.FindStringSubmatch(text); m != nil {
		days, _ = strconv.Atoi(m[1])
		rest = cmp.Or(m[2], "0s")
	}
	d, err := parseDuration(rest)
	// A bare 0 could be meant as a count of versions, or as "off".
	if d += time.Duration(days) * 24 * time.Hour; err != nil || rest == "0" || d < 0 {
		return 0, fmt.Errorf("%q is not a duration; write it with a unit, such as 7d or 12h, or write all", text)
	}
	return d, nil
}

func parseHours(text string) (*schedule, error) {
	s, err := parseSchedule(text)
	if err != nil {
		return nil, err
	}
	if _, isInterval := s.spec.(cron.ConstantDelaySchedule); isInterval {
		return nil, errors.New(`@every names no hours; write them such as "0 1-4 * * *"`)
	}
	return s, nil
}

var indexKinds = []string{"bitmap", "btree", "fts", "ivf_flat", "ivf_hnsw_flat", "ivf_hnsw_pq", "ivf_hnsw_sq", "ivf_pq", "ivf_rq", "ivf_sq", "label_list", "off"}

func parseIndexKind(text string) (string, error) {
	kind := strings.ToLower(text)
	if !slices.Contains(indexKinds, kind) {
		return "", fmt.Errorf("%q is not a kind of index; %s", text, suggest(text, indexKinds))
	}
	return strings.TrimPrefix(kind, "off"), nil
}

// indexes reads a kind, or a mapping with a kind and options, for each column.
func (d *decoder) indexes(n ast.Node) map[string]tidy.Declared {
	declared := map[string]tidy.Declared{}
	d.pairs(n, func(column string, key, n ast.Node) {
		index := tidy.Declared{Column: column, Name: column + "_idx", Options: map[string]any{}}
		if before := len(d.mistakes); d.isScalar(n) {
			value(d, &index.Kind, parseIndexKind)(n)
		} else if d.indexOptions(n, &index); index.Kind == "" && len(d.mistakes) == before {
			d.mistake(key, fmt.Errorf("the index on %q needs a kind, such as btree, fts or ivf_pq", column))
		}
		declared[column] = index
	})
	return declared
}

func (d *decoder) indexOptions(n ast.Node, index *tidy.Declared) {
	given := map[string]string{} // an option, and a part of the name of the kinds that take it
	allowed := keys{"kind": value(d, &index.Kind, parseIndexKind), "name": value(d, &index.Name, parseNonEmpty)}
	option := func(name, kinds string, parse func(string) (any, error)) {
		allowed[name] = func(n ast.Node) {
			var parsed any
			value(d, &parsed, parse)(n)
			index.Options[name], given[name] = parsed, kinds
		}
	}
	option("metric", "ivf_", oneOf(map[string]any{"l2": "l2", "cosine": "cosine", "dot": "dot", "hamming": "hamming"}))
	option("num_sub_vectors", "_pq", func(text string) (any, error) { return wholeNumber(1, 1<<16)(text) })
	for _, name := range []string{"language", "base_tokenizer"} {
		option(name, "fts", func(text string) (any, error) { return parseNonEmpty(text) })
	}
	for _, name := range []string{"with_position", "lower_case", "stem", "remove_stop_words", "ascii_folding"} {
		option(name, "fts", func(text string) (any, error) { return parseSwitch(text) })
	}
	d.mapping(n, allowed)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if index.Kind != "" && !strings.Contains(index.Kind, given[name]) {
			d.mistake(n, fmt.Errorf("an index of the kind %s has no option %s", index.Kind, name))
		}
	}
}
