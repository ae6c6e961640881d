package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/goccy/go-yaml/ast"

	"lancekeeper/internal/lance/schema"
)

// Derive says how a table's rows follow those of another.
type Derive struct {
	From       string // a resolved location
	Key, Carry []string
	Where      string
	// Function is nil for a filtered copy.
	Function *Function
	// Source are the rules of From.
	Source Rules
}

func (d *decoder) derive(n ast.Node) *Derive {
	derive, before := &Derive{}, len(d.mistakes)
	d.mapping(n, keys{
		"from":     value(d, &derive.From, d.parseLocation),
		"key":      func(n ast.Node) { derive.Key = d.list(n, parseNonEmpty) },
		"carry":    func(n ast.Node) { derive.Carry = d.list(n, parseNonEmpty) },
		"where":    value(d, &derive.Where, parseSQL),
		"function": func(n ast.Node) { derive.Function = d.function(n) },
	})
	if len(d.mistakes) == before {
		if err := derive.check(); err != nil {
			d.mistake(n, err)
		}
	}
	return derive
}

func (d *Derive) check() error {
	switch {
	case d.From == "":
		return errors.New("derive needs from, the path of the source table")
	case hasGlob(d.From):
		return errors.New("from names one table, so it takes no wildcard")
	case len(d.Key) == 0:
		return errors.New("derive needs a key, the column that identifies a row of the source")
	}
	names := slices.Concat(d.Key, d.Carry)
	if f := d.Function; f != nil {
		if f.Where != "" || f.Adopt != "" {
			return errors.New("the function of derive takes neither where nor adopt; put where beside from")
		}
		if f.Atomic {
			return errors.New("the function of derive takes no rollout: a new version replaces the rows of one key after another")
		}
		result, _ := schema.ParseType(f.Type) // checked when it was read
		list, isList := result.Type.(arrow.ListLikeType)
		if id := result.Type.ID(); !isList || id != arrow.LIST && id != arrow.LARGE_LIST || list.Elem().ID() != arrow.STRUCT {
			return fmt.Errorf("the function of derive returns a list of structs, such as list<struct<chunk: string>>, not %s", f.Type)
		}
		for _, member := range list.Elem().(*arrow.StructType).Fields() {
			names = append(names, member.Name)
		}
	}
	for i, name := range names {
		if slices.Index(names, name) < i {
			return fmt.Errorf("the derived table would have two columns named %q; key, carry and the function's struct each give their own", name)
		}
	}
	return nil
}

// checkDerived refuses an entry that is not for one table, or that closes a cycle with earlier ones.
func (c *Config) checkDerived(e entry) error {
	if hasGlob(e.path) {
		return errors.New("derive makes one table, so its path takes no wildcard")
	}
	if !strings.HasSuffix(e.path, ".lance") {
		return errors.New("the path of a derived table must end in .lance, or LanceDB would not find it")
	}
	chain := []string{e.path}
	for derive := e.derive; derive != nil; derive = c.deriveOf(derive.From) {
		if chain = append(chain, derive.From); derive.From == e.path {
			return fmt.Errorf("a cycle: %s", strings.Join(chain, " is derived from "))
		}
	}
	return nil
}

func (c *Config) deriveOf(table string) *Derive {
	if at, listed := c.byPath[table]; listed {
		return c.entries[at].derive
	}
	return nil
}

// resolveDerive returns a table's derive with the rules of its source, or nil.
func (c *Config) resolveDerive(table string) *Derive {
	derive := c.deriveOf(table)
	if derive == nil {
		return nil
	}
	resolved := *derive
	resolved.Source, _ = c.Rules(derive.From)
	return &resolved
}

// Sources returns the source of each derived table that one of the paths covers. The
// tables need not exist yet.
func (c *Config) Sources(paths []string) map[string]string {
	sources := map[string]string{}
	for _, e := range c.entries {
		if e.derive != nil && Covers(paths, e.path) {
			sources[e.path] = e.derive.From
		}
	}
	return sources
}

// Covers reports whether one of the paths is the table, its folder, or a glob of either.
func Covers(paths []string, table string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return entry{path: path}.specificity(table) >= 0 })
}
