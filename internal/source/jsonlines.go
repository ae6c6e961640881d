package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// maxKeys stops an object whose keys are data from becoming columns or members.
const maxKeys = 4096

// keyOrder numbers keys as they first appear.
type keyOrder struct {
	keys    []string
	indexes map[string]int
}

func (o *keyOrder) index(key string) (int, error) {
	if at, known := o.indexes[key]; known {
		return at, nil
	}
	if len(o.keys) == maxKeys {
		return 0, fmt.Errorf("the objects have over %d different keys", maxKeys)
	}
	if o.indexes == nil {
		o.indexes = map[string]int{}
	}
	key = strings.Clone(key)
	o.indexes[key], o.keys = len(o.keys), append(o.keys, key)
	return len(o.keys) - 1, nil
}

// jsonLines is the syntax of files with an object on each line. A cell is the
// JSON text of a value.
type jsonLines struct {
	files   []*inputFile
	columns keyOrder
}

// openJSONLines reads everything, as a key may first appear on the last line.
func openJSONLines(ctx context.Context, files []*inputFile) (*jsonLines, error) {
	j := &jsonLines{files: files}
	return j, j.eachRow(ctx, nil, func(*inputFile, int64, []textCell) error { return nil })
}

func (j *jsonLines) names() []string { return j.columns.keys }

func (j *jsonLines) eachRow(ctx context.Context, columns []int, visit rowVisitor) error {
	var row []textCell
	cells := make([]textCell, len(columns))
	addMember := func(key, value string) error {
		at, err := j.columns.index(key)
		if err != nil {
			return err
		}
		if row = append(row, make([]textCell, len(j.names())-len(row))...); row[at].present {
			return fmt.Errorf("the key %q appears twice", key)
		}
		row[at] = textCell{value, true}
		return nil
	}
	for _, f := range j.files {
		err := readLines(ctx, f, func(l *lines) error {
			for {
				line, err := l.next()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				if line = strings.TrimSpace(line); line == "" {
					continue
				} else if line[0] != '{' {
					return l.errorAt(l.number, "%s is not a JSON object", quote(line))
				}
				row = append(row[:0], make([]textCell, len(j.names()))...)
				if err := walkJSON(line, addMember); err != nil {
					return l.errorAt(l.number, "%w; each line must be one object", err)
				}
				for i, column := range columns {
					cells[i] = row[column]
				}
				if err := visit(f, l.number, cells); err != nil {
					return err
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *jsonLines) textAdder(func() (profile, error)) func(*builder, string) error {
	return (*builder).addJSON
}

func (j *jsonLines) newProfile() profile { return &jsonProfile{} }

// jsonProfile is what the JSON values at one path have in common.
type jsonProfile struct {
	kinds   valueKinds
	items   *jsonProfile
	keys    keyOrder
	members []*jsonProfile
	// firstString is kept for a whole column, not for its parts.
	firstString example
}

func (p *jsonProfile) observe(f *inputFile, line int64, value string) error {
	if value[0] == '"' {
		p.firstString.note(f, line, cmp.Or(value[1:len(value)-1], value))
	}
	return p.add(value)
}

func (p *jsonProfile) add(value string) error {
	switch {
	case value == "null":
	case value == "true" || value == "false":
		p.kinds |= booleanKind
	case value[0] == '"':
		p.kinds |= textKind
	case value[0] == '[':
		if p.kinds |= listKind; p.items == nil {
			p.items = &jsonProfile{}
		}
		return walkJSON(value, func(_, item string) error { return p.items.add(item) })
	case value[0] == '{':
		p.kinds |= objectKind
		return walkJSON(value, func(key, member string) error {
			at, err := p.keys.index(key)
			if err != nil {
				return fmt.Errorf("%w; state a type such as map<string, string>", err)
			}
			if at == len(p.members) {
				p.members = append(p.members, &jsonProfile{})
			}
			return p.members[at].add(member)
		})
	case numberFormOf(value) == notFiniteForm: // NaN without quotes cannot be text
		p.kinds |= floatKind
	default:
		p.kinds |= numberKinds(value)
	}
	return nil
}

func (p *jsonProfile) dataType() (arrow.DataType, error) {
	if p.firstString.text != "" && p.kinds&(numericKinds|booleanKind) != 0 {
		return nil, p.firstString.wouldMakeText()
	}
	return p.field("").Type, nil
}

func (p *jsonProfile) field(name string) arrow.Field {
	f := arrow.Field{Name: name, Type: p.kinds.dataType(), Nullable: true}
	if p.kinds == listKind {
		f.Type = arrow.ListOfField(p.items.field("item"))
	} else if p.kinds == objectKind && len(p.members) > 0 {
		members := make([]arrow.Field, len(p.members))
		for i, member := range p.members {
			members[i] = member.field(p.keys.keys[i])
		}
		f.Type = arrow.StructOf(members...)
	}
	return f
}
