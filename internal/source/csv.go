package source

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
)

// csvFiles is the syntax of CSV with any delimiter.
type csvFiles struct {
	parts []*csvLayout
	// skipped is 1 if the first column has no name: the row labels of pandas or R.
	skipped int
}

func openCSV(ctx context.Context, files []*inputFile) (*csvFiles, error) {
	c := &csvFiles{}
	for _, f := range files {
		part, err := readLayout(ctx, f)
		if err != nil {
			return nil, err
		}
		if c.parts = append(c.parts, part); !slices.Equal(part.header, c.parts[0].header) {
			return nil, inputErrorf("%s starts with %q, but %s with %q; each part needs the same header", f.name, part.header, files[0].name, c.parts[0].header)
		}
	}
	if c.parts[0].header[0] == "" {
		c.skipped = 1
	}
	return c, nil
}

func (c *csvFiles) names() []string { return c.parts[0].header[c.skipped:] }

func (c *csvFiles) eachRow(ctx context.Context, columns []int, visit rowVisitor) error {
	cells := make([]textCell, len(columns))
	for _, part := range c.parts {
		err := readLines(ctx, part.file, func(l *lines) error {
			r := &csvRecords{lines: l, delimiter: part.delimiter, trimsSpace: part.trimsSpace}
			for {
				if err := r.next(); errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				if r.start <= part.headerLine || isBlank(r.cells) {
					continue
				}
				if err := part.check(r); err != nil {
					return err
				}
				for i, column := range columns {
					cells[i] = r.cells[column+c.skipped]
				}
				if err := visit(part.file, r.start, cells); err != nil {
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

// check refuses a row whose cells may not line up with the header.
func (l *csvLayout) check(r *csvRecords) error {
	isName := func(cell textCell, name string) bool { return strings.Trim(cell.text, " \ufeff") == name }
	switch named := len(l.header); {
	case len(r.cells) < named:
		return r.errorAt(r.start, "the row has %d of the %d cells that the header on line %d names; complete it, or remove it if it is a note",
			len(r.cells), named, l.headerLine)
	case len(r.cells) != l.width || filledWidth(r.cells) > named:
		return r.errorAt(r.start, "the row has %d cells, but the header on line %d names %d; put quotes around a value that holds %q",
			len(r.cells), l.headerLine, named, l.delimiter)
	case named > 1 && slices.EqualFunc(r.cells[:named], l.header, isName):
		return r.errorAt(r.start, "the header appears again; remove it, or put the joined files in a folder")
	}
	return nil
}

func (c *csvFiles) newProfile() profile { return &csvProfile{layout: c.parts[0]} }

// isNullWord recognises the words that programs write for a missing value in a column that is not text.
func isNullWord(text string) bool {
	switch text {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", `\N`:
		return true
	}
	return false
}

func (c *csvFiles) textAdder(whole func() (profile, error)) func(*builder, string) error {
	return func(b *builder, text string) error {
		if b.isText() {
			return addBytes(b, text) // every line is known to be UTF-8
		} else if b.holdsBytes() {
			return b.addText(text)
		}
		if text = strings.TrimSpace(text); isNullWord(text) || b.isKey && IsMissingKey(text) {
			return b.addNull()
		} else if !b.isNumeric() {
			return b.addText(text)
		}
		n := readNumber(text)
		mark := n.marks
		if mark == eitherMark && n.isAmbiguous {
			p, err := whole()
			if err != nil {
				return err
			}
			if mark = p.(*csvProfile).decimalMark(text); mark == eitherMark {
				return ambiguousNumber(text)
			}
		}
		return b.addNumberText(n.plain(mark))
	}
}
