package source

import (
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// csvProfile is what the cells of a CSV column have in common.
type csvProfile struct {
	layout *csvLayout
	kinds  valueKinds
	// marks are those that some number can only be read with; proven, beyond doubt.
	marks, proven decimalMarks
	// The first cells like 1.234, like 1,234, and with any mark but a decimal point.
	ambiguousPoint, ambiguousComma, localized example
}

type example struct{ text, place string }

func (e *example) note(f *inputFile, line int64, text string) {
	if e.text == "" {
		*e = example{strings.Clone(text), linePlace(f, line)}
	}
}

func (p *csvProfile) observe(f *inputFile, line int64, text string) error {
	if text = strings.TrimSpace(text); isNullWord(text) {
		return nil
	}
	n := readNumber(text)
	if !n.isNumber() {
		p.kinds |= wordKind(text)
		return nil
	}
	if !n.isPlain {
		p.localized.note(f, line, text)
	}
	switch {
	case n.isAmbiguous && n.isPlain:
		p.ambiguousPoint.note(f, line, text)
	case n.isAmbiguous:
		p.ambiguousComma.note(f, line, text)
	default:
		p.kinds |= numberKinds(n.plain(n.marks))
	}
	if n.marks != eitherMark {
		p.marks, p.proven = p.marks|n.marks, p.proven|n.proof(p.layout.delimiter)
	}
	return nil
}

func wordKind(text string) valueKinds {
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return booleanKind
	} else if countDigits(text) != 4 {
		return textKind
	}
	m, ok := parseMoment(text)
	kinds := dateKind
	switch {
	case !ok:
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
	case p.layout.marks != 0 && (p.layout.marks != eitherMark || p.layout.delimiter != ','):
		return p.layout.marks
	case p.layout.delimiter != ';' && p.ambiguousComma.text == "" && strings.Contains(text, "."):
		// Semicolons are what the locales with a decimal comma write.
		return pointMark
	}
	return eitherMark
}

func (p *csvProfile) dataType() (arrow.DataType, error) {
	kinds := p.kinds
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
