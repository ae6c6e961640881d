package display

import (
	"fmt"
	"strings"
)

// Bytes gives a size in the decimal unit that suits it.
func Bytes(n int64) string {
	if n < 1000 {
		return Count(n, "byte")
	}
	size, unit := float64(n)/1000, 0
	for ; size >= 999.95; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.1f %cB", size, "kMGTPE"[unit])
}

// Layout counts a table's fragments, its deleted rows, and the segments of its indexes.
func Layout(fragments int, deleted int64, segments map[string]int) string {
	text, total := Count(int64(fragments), "fragment")+", "+Count(deleted, "deleted row"), 0
	for _, n := range segments {
		total += n
	}
	if total > 0 {
		text += ", " + Count(int64(total), "index segment")
	}
	return text
}

// Step names a step of upkeep, whose index may be empty.
func Step(action, index string) string { return strings.TrimSpace(action + " " + index) }
