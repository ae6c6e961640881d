package computed

import (
	"fmt"
	"slices"
	"strings"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/file"
	"lancekeeper/internal/lance/schema"
)

// inputField is a field that an expression names, or a descendant of one.
type inputField struct {
	path []string
	// lineage is its id and its ancestors': a packed struct is stored under
	// the struct's id.
	lineage []int32
}

// resolveInputs turns dotted paths into the columns to read, and into the
// fields that LanceDB signs, in the order in which it signs them.
func resolveInputs(s *lance.Snapshot, paths []string) (reads []*schema.Field, inputs []inputField, err error) {
	var collect func(f *schema.Field, at inputField)
	collect = func(f *schema.Field, at inputField) {
		inputs = append(inputs, at)
		for _, child := range f.Children {
			collect(child, at.child(child))
		}
	}
	named := map[int32]bool{}
	for _, path := range paths {
		var field *schema.Field
		var at inputField
		siblings := s.Fields()
		for _, name := range splitPath(path) {
			i := slices.IndexFunc(siblings, func(f *schema.Field) bool { return f.Name == name })
			if i < 0 {
				return nil, nil, fmt.Errorf("its input %q is not in the table", path)
			}
			field = siblings[i]
			at, siblings = at.child(field), field.Children
		}
		named[field.ID] = true
		collect(field, at)
	}
	slices.SortFunc(inputs, func(a, b inputField) int { return slices.Compare(a.path, b.path) })
	inputs = slices.CompactFunc(inputs, func(a, b inputField) bool { return slices.Equal(a.path, b.path) })

	reads = prune(s.Fields(), named)
	for _, read := range reads {
		if err := file.CanRead(read); err != nil {
			return nil, nil, fmt.Errorf("its input %q: %w", read.Name, err)
		}
	}
	return reads, inputs, nil
}

func (in inputField) id() int32 { return in.lineage[len(in.lineage)-1] }

func (in inputField) child(f *schema.Field) inputField {
	return inputField{append(slices.Clip(in.path), f.Name), append(slices.Clip(in.lineage), f.ID)}
}

// prune keeps the named fields and their ancestors, and drops the ancestors' other children.
func prune(fields []*schema.Field, named map[int32]bool) []*schema.Field {
	var kept []*schema.Field
	for _, f := range fields {
		// The members of a packed struct can only be read together.
		if named[f.ID] || f.IsPacked() && prune(f.Children, named) != nil {
			kept = append(kept, f)
		} else if children := prune(f.Children, named); children != nil {
			part := *f
			part.Children = children
			kept = append(kept, &part)
		}
	}
	return kept
}

// splitPath splits a dotted path. Below the top level, a name that holds a dot
// or a back-quote stands in back-quotes, with its own doubled.
func splitPath(path string) []string {
	var names []string
	var name strings.Builder
	quoted := false
	for i := 0; i < len(path); i++ {
		switch c := path[i]; {
		case quoted && strings.HasPrefix(path[i:], "``"):
			name.WriteByte(c)
			i++
		case c == '`' && (quoted || name.Len() == 0):
			quoted = !quoted
		case c == '.' && !quoted:
			names = append(names, name.String())
			name.Reset()
		default:
			name.WriteByte(c)
		}
	}
	return append(names, name.String())
}
