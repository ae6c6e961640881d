package kernel

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
)

// Splice is Map3 for two texts, a position and a length.
func Splice(f func(s, other string, start, length int64) (string, error)) Func {
	return func(c *Call) arrow.Array {
		s, other := readText(c.Args[0]), readText(c.Args[1])
		start, length := Read[int64](c.Args[2]), Read[int64](c.Args[3])
		return build(c.strict(), func(row int) (string, error) { return f(s.at(row), other.at(row), start(row), length(row)) })
	}
}

// Translate replaces each character of its first argument that is in the second
// by the one at that place in the third, and drops it if there is none.
func Translate(c *Call) arrow.Array {
	subjects, from, to := readText(c.Args[0]), readText(c.Args[1]), readText(c.Args[2])
	var table translation
	table.set("", "")
	return buildText(c.strict(), func(dst []byte, row int) ([]byte, error) {
		if from, to := from.at(row), to.at(row); from != table.from || to != table.to {
			table.set(from, to)
		}
		for _, r := range subjects.at(row) {
			if r < utf8.RuneSelf {
				r = table.ascii[r]
			} else if mapped, ok := table.others[r]; ok {
				r = mapped
			}
			if r != dropped {
				dst = utf8.AppendRune(dst, r)
			}
		}
		return dst, nil
	})
}

const dropped rune = -1

type translation struct {
	from, to string
	ascii    [utf8.RuneSelf]rune
	others   map[rune]rune
}

func (t *translation) set(from, to string) {
	t.from, t.to, t.others = from, to, map[rune]rune{}
	for r := range t.ascii {
		t.ascii[r] = rune(r)
	}
	sources, targets := []rune(from), []rune(to)
	for i := len(sources) - 1; i >= 0; i-- { // backwards, so that a character's first place counts
		target := dropped
		if i < len(targets) {
			target = targets[i]
		}
		if r := sources[i]; r < utf8.RuneSelf {
			t.ascii[r] = target
		} else {
			t.others[r] = target
		}
	}
}
