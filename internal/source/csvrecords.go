package source

import (
	"errors"
	"io"
	"slices"
	"strings"
)

// csvRecords splits lines into cells. encoding/csv cannot tell an empty cell
// from "", and changes line ends within quotes.
type csvRecords struct {
	*lines
	delimiter byte
	// trimsSpace drops the spaces that follow a delimiter.
	trimsSpace bool

	start int64 // the line on which the record begins
	cells []textCell
}

// next reads a record into cells, or returns io.EOF.
func (r *csvRecords) next() error {
	rest, err := r.lines.next()
	r.start, r.cells = r.number, r.cells[:0]
	for err == nil {
		var cell textCell
		if opened := strings.TrimLeft(rest, " "); strings.HasPrefix(opened, `"`) {
			cell.present = true
			cell.text, rest, err = r.quoted(opened[1:])
		} else {
			if r.trimsSpace && len(r.cells) > 0 {
				rest = opened
			}
			end := strings.IndexByte(rest, r.delimiter)
			if end < 0 {
				end = len(rest)
			}
			cell, rest = textCell{rest[:end], end > 0}, rest[end:]
		}
		// ="007" is how exports keep Excel from dropping zeros.
		if inner, ok := strings.CutPrefix(cell.text, `="`); ok && inner != "" && strings.IndexByte(inner, '"') == len(inner)-1 {
			cell.text = inner[:len(inner)-1]
		}
		if r.cells = append(r.cells, cell); rest == "" {
			break
		}
		rest = rest[1:]
	}
	return err
}

// quoted reads from after an opening quote up to the next delimiter.
func (r *csvRecords) quoted(line string) (text, rest string, err error) {
	opened := r.number
	var earlier strings.Builder
	for {
		before, after, found := strings.Cut(line, `"`)
		switch {
		case !found:
			earlier.WriteString(line)
			earlier.WriteString(r.ending)
			if line, err = r.lines.next(); errors.Is(err, io.EOF) || earlier.Len() > maxRecordBytes {
				return "", "", r.errorAt(opened, "a quote is opened and never closed")
			} else if err != nil {
				return "", "", err
			}
		case strings.HasPrefix(after, `"`) && !r.isEscapedEnd(before, after):
			earlier.WriteString(line[:len(before)+1])
			line = after[1:]
		default:
			if rest = strings.TrimLeft(after, " "); rest != "" && rest[0] != r.delimiter {
				return "", "", r.errorAt(opened, `%s follows a closing quote; write a quote within quotes as "" (in Spark, set escape to ")`, quote(rest))
			}
			return earlier.String() + before, rest, nil
		}
	}
}

// isEscapedEnd spots Spark's \"" at the end of a cell. Taken as a doubled quote
// it would swallow the rows up to the next quote.
func (r *csvRecords) isEscapedEnd(before, after string) bool {
	return strings.HasSuffix(before, `\`) && after == `"`
}

func isFilled(cell textCell) bool { return strings.TrimSpace(cell.text) != "" }

// isBlank reports whether a record is no row. A lone "" is a row of empty text.
func isBlank(cells []textCell) bool {
	return !slices.ContainsFunc(cells, isFilled) && (len(cells) > 1 || !cells[0].present || cells[0].text != "")
}

// filledWidth counts the cells up to the last that holds something.
func filledWidth(cells []textCell) int {
	width := len(cells)
	for width > 0 && !isFilled(cells[width-1]) {
		width--
	}
	return width
}
