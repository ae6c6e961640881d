package source

import (
	"fmt"
	"regexp"
	"strings"
)

// decimalMarks is a set of ways to write numbers.
type decimalMarks uint8

const (
	pointMark  decimalMarks = 1 << iota // 1,234.5
	commaMark                           // 1.234,5
	eitherMark = pointMark | commaMark
)

// writtenNumber is a cell as a number of some locale.
type writtenNumber struct {
	text string
	// marks are the decimal marks with which the cell reads as a number.
	marks decimalMarks
	// isAmbiguous says that the two readings differ, as for 1,234.
	isAmbiguous bool
	// isPlain says that it needs no rewriting, as for 1234.5.
	isPlain bool
}

func numberPattern(mark, separator string) *regexp.Regexp {
	grouped := `[1-9]\d{0,2}(?:(?:` + separator + `\d{3})+|(?:[ '’\x{a0}\x{202f}]\d{3})+)`
	return regexp.MustCompile(`^[-+]?(?:\d+|` + grouped + `)(?:` + mark + `\d+)?(?:[eE][-+]?\d+)?$`)
}

var (
	pointNumber = numberPattern(`\.`, `,`)
	commaNumber = numberPattern(`,`, `\.`)
)

func readNumber(text string) writtenNumber {
	n := writtenNumber{text: text}
	digits := unsigned(text)
	whole := countDigits(digits)
	if numberFormOf(text) != notNumber {
		n.marks, n.isPlain = eitherMark, true
		if strings.Contains(text, ".") {
			n.isAmbiguous = whole >= 1 && whole <= 3 && digits[0] != '0' && len(digits) == whole+4 && countDigits(digits[whole+1:]) == 3
			if !n.isAmbiguous {
				n.marks = pointMark
			}
		}
		return n
	}
	if whole > 0 && pointNumber.MatchString(text) {
		n.marks |= pointMark
	}
	if whole > 0 && commaNumber.MatchString(text) {
		n.marks |= commaMark
	}
	n.isAmbiguous = n.marks == eitherMark && strings.Contains(text, ",")
	return n
}

func (n writtenNumber) isNumber() bool { return n.marks != 0 }

// proof returns the decimal mark that the number shows beyond doubt, if any. 1,234,567
// and 10.100.200.250 may not be numbers, and neither may "1,2" in a comma-separated file.
func (n writtenNumber) proof(delimiter byte) decimalMarks {
	switch {
	case n.marks == pointMark && strings.Contains(n.text, "."):
		return pointMark
	case n.marks == commaMark && strings.Contains(n.text, ",") && (delimiter != ',' || strings.Contains(n.text, ".")):
		return commaMark
	}
	return 0
}

// plain spells the number without separators and with a decimal point. It returns other text unchanged.
func (n writtenNumber) plain(mark decimalMarks) string {
	if !n.isNumber() || n.isPlain && (mark != commaMark || !n.isAmbiguous) {
		return n.text
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == ',' && mark == commaMark, r == '.' && mark == pointMark:
			return '.'
		case strings.ContainsRune("0123456789+-eE", r):
			return r
		}
		return -1
	}, n.text)
}

func ambiguousNumber(text string) error {
	return fmt.Errorf("%s could be %s or %s, and no other number tells which; save the file with commas between cells, decimal points and no thousands separators",
		quote(text), strings.ReplaceAll(text, ",", "."), strings.NewReplacer(",", "", ".", "").Replace(text))
}
