// Package display spells numbers, times and users' text the same way in the
// commands' output and on the daemon's page.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// ManyTables is the number of tables above which a healthy one gets a single line.
const ManyTables = 5

// Printable escapes what could steer a terminal, or change the direction of the text around it.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Count returns a number with its noun, as in "1,200 rows".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Grouped(n) + " " + noun
}

// Grouped puts commas between the thousands.
func Grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Grouped(n/1000), n%1000)
}

// Rate keeps the decimals of a small rate only.
func Rate(perSecond float64) string {
	if perSecond < 10 {
		return fmt.Sprint(perSecond)
	}
	return Grouped(int64(perSecond))
}

// Roughly rounds a duration more, the longer it is.
func Roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return max(d, 0).Round(100 * time.Millisecond).String()
	case d < 2*day:
		return d.Round(time.Second).String()
	default:
		return Count(int64(d/day), "day")
	}
}

// Seconds is Roughly for a report's number, which may be too large for a time.Duration.
func Seconds(s float64) string { return Roughly(time.Duration(min(s, 1e9) * float64(time.Second))) }
