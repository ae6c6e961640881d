package source

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// csvProfile is what the cells of a CSV column have in common.
type csvProfile struct {
	layout *csvLayout
	kinds  valueKinds
	// marks are the decimal marks that some cell needs to read as a number. proven are those beyond doubt.
	marks, proven decimalMarks
	// The first cells like 1.234, like 1,234, and with any mark but a decimal point.
	ambiguousPoint, ambiguousComma, localized example
	// stray is the first suspicious cell that makes the column text: a word among
	// values, or a value in a spelling that we do not read.
	stray         example
	values, words int64
	// hasCodes says that a cell like 007 has made the column text anyway.
	hasCodes bool
}

// unreadValue matches money, percentages, and what looks like a date that does not start with the year.
var unreadValue = regexp.MustCompile(`^(?:[-(]?\p{Sc} ?-?\d[\d.,]*\)?|-?\d[\d.,]*[ \x{a0}]?[\p{Sc}%]|` +
	`(?:\d\d?/\d\d?/\d\d|(?:\d\d?[-./]\d\d?[-./]|\d\d?[- ]\pL{3,9}[- ]|\pL{3,9} \d\d?, )\d{4})(?: \d\d?:.*)?)$`)

type example struct{ text, place string }

func (e *example) note(f *inputFile, line int64, text string) {
	if e.text == "" {
		*e = example{strings.Clone(text), linePlace(f, line)}
	}
}

func (e *example) wouldMakeText() error {
	if _, err := parseInAnyOrder(e.text); err != nil && !errors.Is(err, errNoDate) {
		return fmt.Errorf("%s: %s %w, or state the column's type as string", e.place, quote(e.text), err)
	}
	return fmt.Errorf("%s: %s would make text of a column that looks like numbers, dates or booleans; "+
		"write them plainly, as -1234.5 or 2024-01-31, or state the column's type as string", e.place, quote(e.text))
}

func (p *csvProfile) observe(f *inputFile, line int64, text string) error {
	if text = strings.TrimSpace(text); isNullWord(text) {
		return nil
	}
	n := readNumber(text)
	if !n.isNumber() {
		p.observeWord(f, line, text)
		return nil
	}
	p.values++
	if !n.isPlain {
		p.localized.note(f, line, text)
	}
	switch {
	case n.isAmbiguous && n.isPlain:
		p.ambiguousPoint.note(f, line, text)
	case n.isAmbiguous:
		p.ambiguousComma.note(f, line, text)
	default:
		kinds := numberKinds(n.plain(n.marks))
		p.kinds, p.hasCodes = p.kinds|kinds, p.hasCodes || kinds == textKind
	}
	if n.marks != eitherMark {
		p.marks, p.proven = p.marks|n.marks, p.proven|n.proof(p.layout.delimiter)
	}
	return nil
}

func (p *csvProfile) observeWord(f *inputFile, line int64, text string) {
	const plainlyText = 100 // once words outnumber values by this many, the patterns are not worth their time
	kinds, mayBeValue := textKind, p.words < p.values+plainlyText
	if mayBeValue || countDigits(text) == 4 || len(text) <= len("false") {
		kinds = wordKind(text)
	}
	if p.kinds |= kinds; kinds == textKind {
		p.stray.note(f, line, text)
	}
	if kinds != textKind || mayBeValue && unreadValue.MatchString(text) {
		p.values++
	} else {
		p.words++
	}
}

func wordKind(text string) valueKinds {
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return booleanKind
	}
	m, err := parseInAnyOrder(text)
	kinds := dateKind
	switch {
	case err != nil:
		return textKind
	case m.hasZone:
		kinds = instantKind
	case m.hasClock:
		kinds = wallClockKind
	}
	if m.fraction%time.Microsecond != 0 {
		kinds |= nanosecondKind
	}
	return kinds
}

// decimalMark settles an ambiguous number by its column, then by the start of
// the file. It returns eitherMark if neither tells.
func (p *csvProfile) decimalMark(text string) decimalMarks {
	switch {
	case p.marks != 0:
		return p.marks
	case p.layout.marks == commaMark && p.layout.delimiter != ';' && strings.Contains(text, "."):
		// 1,2 in another column may be a pair, so it does not prove that 1.234 means 1234.
	case p.layout.marks != 0 && (p.layout.marks != eitherMark || p.layout.delimiter != ','):
		return p.layout.marks
	case p.layout.delimiter != ';' && p.ambiguousComma.text == "" && strings.Contains(text, "."):
		// Locales with a decimal comma separate cells by semicolons.
		return pointMark
	}
	return eitherMark
}

func (p *csvProfile) dataType() (arrow.DataType, error) {
	kinds := p.kinds
	if p.stray.text != "" && p.values > p.words && !p.hasCodes {
		return nil, p.stray.wouldMakeText()
	}
	if kinds&^numericKinds != 0 && (p.ambiguousPoint.text != "" || p.ambiguousComma.text != "" || p.localized.text != "") {
		return arrow.BinaryTypes.String, nil
	}
	for _, e := range []example{p.ambiguousPoint, p.ambiguousComma} {
		if e.text == "" {
			continue
		}
		mark := p.decimalMark(e.text)
		if mark == eitherMark {
			return nil, fmt.Errorf("%s: %w", e.place, ambiguousNumber(e.text))
		}
		kinds |= numberKinds(readNumber(e.text).plain(mark))
	}
	if e := p.localized; e.text != "" && (p.proven == 0 || p.marks == eitherMark) {
		return nil, fmt.Errorf("%s: %s may be a number or text; state the column's type, such as float64 or string", e.place, quote(e.text))
	}
	return kinds.dataType(), nil
}
