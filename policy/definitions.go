package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lancekeeper/internal/expr"
)

// SQLColumn is a column that the rules give an expression.
type SQLColumn struct {
	Name, Expression string
	// Named means that the entry is for this very table, so that an input which
	// it lacks is a mistake.
	Named bool
}

// SQLColumns returns the table's SQL columns, by name.
func (r Rules) SQLColumns() (columns []SQLColumn) {
	for _, name := range r.definedNames() {
		if sql := r.Column(name).sql; sql != "" {
			columns = append(columns, SQLColumn{name, sql, slices.Contains(r.columnsNamed, name)})
		}
	}
	return columns
}

func (s columnSettings) isDefinition() bool { return s.function != nil || s.sql != "" }

// definedNames returns the columns that any layer defines, sorted.
func (r Rules) definedNames() (names []string) {
	for _, l := range r.layers {
		for name, settings := range l.named {
			if settings.isDefinition() {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func parseSQL(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("it is empty")
	}
	if err := expr.CheckSyntax(text); err != nil {
		return "", fmt.Errorf("%q: %w", text, err)
	}
	return text, nil
}

// UnusedDefinitions warns of each definition in a folder's or a glob's entry that no
// table has taken. It gets the names of the computed columns of each table, by location.
func (c *Config) UnusedDefinitions(columns map[string][]string) (warnings []string) {
	for _, e := range c.entries {
		for _, name := range slices.Sorted(maps.Keys(e.named)) {
			_, isUsed := columns[e.path] // a table's own entry blocks the column instead
			for table, names := range columns {
				isUsed = isUsed || e.specificity(table) >= 0 && slices.Contains(names, name)
			}
			if e.named[name].isDefinition() && !isUsed {
				warnings = append(warnings, fmt.Sprintf("the definition of %q for %s matches no table; a table needs all of its inputs", name, e.path))
			}
		}
	}
	return warnings
}
