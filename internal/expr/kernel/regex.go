package kernel

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/regex"
)

// Patterns has the regex kernels of one call in an expression, and keeps their
// compiled patterns from batch to batch.
//
// Each kernel takes the subject, the pattern and the flags, and then its own
// arguments. Unless it says otherwise, null flags are no flags.
type Patterns struct {
	// Constant says that no argument but the subject varies. LanceDB then
	// compiles the pattern first, so that a bad one fails null rows too.
	Constant bool
	// Locating says that the kernel needs to know where the matches are.
	Locating bool

	mutex sync.Mutex
	known map[string]compiled
}

type compiled struct {
	re  *regex.Regexp
	err error
}

// Compile returns a pattern's matcher. The error wraps ErrUnsupported unless LanceDB fails too.
func (p *Patterns) Compile(pattern string) (*regex.Regexp, error) {
	const maxKnown = 64
	p.mutex.Lock()
	c, ok := p.known[pattern]
	p.mutex.Unlock()
	if ok {
		return c.re, c.err
	}
	pattern = strings.Clone(pattern) // or it would keep its whole array alive
	if c.re, c.err = regex.Compile(pattern); c.err == nil && p.Locating {
		c.err = c.re.CanLocate()
	}
	if refusal, ok := errors.AsType[*regex.Error](c.err); ok && refusal.Unsupported {
		c.err = fmt.Errorf("%w: %w", ErrUnsupported, c.err)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.known == nil || len(p.known) == maxKnown {
		p.known = map[string]compiled{}
	}
	p.known[pattern] = c
	return c.re, c.err
}

// A FlagRule gives what one function puts before its pattern for some flags.
type FlagRule func(flags string) (prefix string, err error)

var errGlobalFlag = errors.New("only regexp_replace takes the flag g")

// MatchFlags is the rule of regexp_like and regexp_match, where empty flags are an error.
func MatchFlags(flags string) (string, error) {
	if strings.Contains(flags, "g") {
		return "", errGlobalFlag
	}
	return "(?" + flags + ")", nil
}

// CountFlags is the rule of regexp_count and regexp_instr.
func CountFlags(flags string) (string, error) {
	if flags == "" {
		return "", nil
	}
	return MatchFlags(flags)
}

// ReplaceFlags is the rule of regexp_replace.
func ReplaceFlags(flags string) (string, error) {
	if flags == "g" {
		return "", nil
	}
	return MatchFlags(strings.ReplaceAll(flags, "g", ""))
}

// search is the state of one kernel on one batch.
type search struct {
	regex.Searcher
	*Patterns
	rule                      FlagRule
	subjects, patterns, flags *text
	hasSubject, hasFlags      bitmap

	// last is what the latest row compiled to, and from what.
	last     compiled
	lastFrom source
	// settled says that last holds for every row.
	settled bool
}

type source struct {
	pattern, flags string
	hasFlags       bool
}

func (p *Patterns) start(c *Call, rule FlagRule) *search {
	return &search{
		Patterns: p, rule: rule, subjects: readText(c.Args[0]), patterns: readText(c.Args[1]), flags: readText(c.Args[2]),
		hasSubject: validity(c.Rows, c.Args[0]), hasFlags: validity(c.Rows, c.Args[2]),
	}
}

func (s *search) flagsAt(row int) string {
	if s.hasFlags.has(row) {
		return s.flags.at(row)
	}
	return ""
}

func (s *search) regexAt(row int) (*regex.Regexp, error) {
	if s.settled {
		return s.last.re, s.last.err
	}
	s.settled = s.patterns.isSingle() && s.flags.isSingle()
	from := source{s.patterns.at(row), s.flagsAt(row), s.hasFlags.has(row)}
	if from != s.lastFrom || s.last.re == nil && s.last.err == nil {
		prefix := ""
		if s.lastFrom, s.last = from, (compiled{}); from.hasFlags {
			prefix, s.last.err = s.rule(from.flags)
		}
		if s.last.err == nil {
			s.last.re, s.last.err = s.Compile(prefix + from.pattern)
		}
	}
	return s.last.re, s.last.err
}

func (s *search) find(re *regex.Regexp, text string, limit int) ([]regex.Match, error) {
	matches, err := s.Find(re, text, limit)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return matches, nil
}

// strictIn starts a result that is null where the subject or one of the others
// is, having failed the rows in which a constant pattern is bad.
func (s *search) strictIn(c *Call, others ...arrow.Array) *result {
	r := &result{c, validity(c.Rows, others...)}
	if s.hasSubject == nil {
		return r
	}
	for row := range c.Rows {
		if s.hasSubject.has(row) || !r.valid.has(row) {
			continue
		}
		if s.Constant {
			if _, err := s.regexAt(row); err != nil {
				r.fail(row, err)
			}
		}
		r.setNull(row)
	}
	return r
}

// failGlobal fails the rows whose flags LanceDB rejects before it looks for nulls.
func (s *search) failGlobal(r *result, rejected func(flags string) bool) {
	for row := range r.Rows {
		if !r.valid.has(row) && rejected(s.flagsAt(row)) {
			r.Fail(row, errGlobalFlag)
		}
	}
}

// IsMatch is regexp_like.
func (p *Patterns) IsMatch(c *Call) arrow.Array {
	s := p.start(c, MatchFlags)
	r := s.strictIn(c, c.Args[1])
	s.failGlobal(r, func(flags string) bool { return strings.Contains(flags, "g") })
	return build(r, func(row int) (bool, error) {
		re, err := s.regexAt(row)
		return err == nil && s.Matches(re, s.subjects.at(row)), err
	})
}

// Groups is regexp_match: the groups that took part in the first match, or the match if the pattern has none.
func (p *Patterns) Groups(c *Call) arrow.Array {
	s := p.start(c, MatchFlags)
	r := &result{c, validity(c.Rows, c.Args[:2]...)}
	s.failGlobal(r, func(flags string) bool { return flags == "g" })
	var items []string
	size := 0
	ends := make([]int64, c.Rows+1)
	for row := range c.Rows {
		if r.valid.has(row) {
			grown, added, err := s.appendGroups(items, row)
			switch {
			case err != nil:
				r.fail(row, err)
			case added < 0:
				r.setNull(row)
			case added > len(s.subjects.at(row))+MaxGrowth:
				r.fail(row, ErrTooLong)
			case !c.fits(size + added):
				r.fail(row, ErrFull)
			default:
				items, size = grown, size+added
			}
		}
		ends[row+1] = int64(len(items))
	}
	values := &result{Call: &Call{Rows: len(items), Args: c.Args, Type: itemType(c.Type)}}
	return finishLists(r, build(values, func(i int) (string, error) { return items[i], nil }), ends)
}

// appendGroups also returns their size in bytes, or -1 if there is no match.
func (s *search) appendGroups(items []string, row int) ([]string, int, error) {
	re, err := s.regexAt(row)
	if err != nil {
		return nil, -1, err
	}
	subject, size := s.subjects.at(row), 0
	matches, err := s.find(re, subject, 1)
	if len(matches) == 0 {
		return nil, -1, err
	}
	for index := min(1, re.Groups()); index <= re.Groups(); index++ {
		if group, ok := matches[0].Group(subject, index); ok {
			items, size = append(items, group), size+len(group)
		}
	}
	return items, size, nil
}

// Replace returns regexp_replace, whose own argument is the replacement. If
// flags were written, null ones make the result null.
func (p *Patterns) Replace(flagsWritten bool) Func {
	return func(c *Call) arrow.Array {
		s, replacements := p.start(c, ReplaceFlags), readText(c.Args[3])
		needed := []arrow.Array{c.Args[1], c.Args[3]}
		if flagsWritten {
			needed = append(needed, c.Args[2])
		}
		r := s.strictIn(c, needed...)
		if s.patterns.isSingle() && s.flags.isSingle() && replacements.isSingle() && !s.subjects.isSingle() {
			if whole := s.replaceInAll(r, replacements.at(0)); whole != nil {
				return whole
			}
		}
		var (
			template regex.Template
			ofRegex  *regex.Regexp
			ofText   string
			limit    int
		)
		return buildText(r, func(dst []byte, row int) ([]byte, error) {
			re, err := s.regexAt(row)
			if err != nil {
				return nil, err
			}
			if ofRegex == nil || !s.settled || !replacements.isSingle() {
				if replacement := replacements.at(row); re != ofRegex || replacement != ofText {
					template, ofRegex, ofText = re.Template(replacement), re, replacement
				}
				limit = s.replacedAt(row)
			}
			return s.appendReplaced(dst, s.subjects.at(row), re, template, limit)
		})
	}
}

// replacedAt returns how many matches are replaced in a row, or -1 for all.
func (s *search) replacedAt(row int) int {
	if strings.Contains(s.flagsAt(row), "g") {
		return -1
	}
	return 1
}

// replaceInAll does a whole batch in which only the subject varies. It returns
// nil if a row might fail, or if the pattern needs the search row by row.
func (s *search) replaceInAll(r *result, replacement string) arrow.Array {
	re, err := s.regexAt(0)
	if err != nil || isWide(r.Type) != (s.subjects.wide != nil) {
		return nil
	}
	if s.subjects.wide != nil {
		return replaceInEach(s, r, re, replacement, s.subjects.wide)
	}
	return replaceInEach(s, r, re, replacement, s.subjects.narrow)
}

func replaceInEach[O int32 | int64](s *search, r *result, re *regex.Regexp, replacement string, offsets []O) arrow.Array {
	data, ends, ok := regex.ReplaceInEach(re, re.Template(replacement), s.replacedAt(0), s.subjects.data, offsets, min(r.room(), MaxGrowth))
	if !ok {
		return nil
	}
	return r.finish(nil, arrow.GetBytes(ends), data)
}

func (s *search) appendReplaced(dst []byte, subject string, re *regex.Regexp, template regex.Template, limit int) ([]byte, error) {
	matches, err := s.find(re, subject, limit)
	copied, longest := 0, len(dst)+len(subject)+MaxGrowth
	for _, m := range matches {
		if dst = template.Append(append(dst, subject[copied:m[0]]...), subject, m, longest); len(dst) > longest {
			return nil, ErrTooLong
		}
		copied = m[1]
	}
	return append(dst, subject[copied:]...), err
}

// Extract returns what DataFusion runs for a replacement of ^head.*$ by its one
// group: that group alone wherever head matches on the last line. This differs
// from replacing if head has alternatives.
func (p *Patterns) Extract(head *regex.Regexp) Func {
	return func(c *Call) arrow.Array {
		s := p.start(c, ReplaceFlags)
		template := head.Template("$1")
		return buildText(s.strictIn(c), func(dst []byte, row int) ([]byte, error) {
			re, err := s.regexAt(row)
			if err != nil {
				return nil, err
			}
			subject := s.subjects.at(row)
			matches, err := s.find(head, subject, 1)
			switch {
			case len(matches) == 0:
				return append(dst, subject...), err
			case strings.Contains(subject[matches[0][1]:], "\n"):
				return s.appendReplaced(dst, subject, re, template, 1)
			}
			group, _ := matches[0].Group(subject, 1)
			return append(dst, group...), nil
		})
	}
}

var (
	errStart      = errors.New("the start and the occurrence of a regular expression count from 1")
	errNullNumber = fmt.Errorf("%w: a null start, occurrence or group, where LanceDB may read what lies under the null", ErrUnsupported)
)

// fromCharacter returns s from its nth character on, counting from 1, and whether it is long enough.
func fromCharacter(s string, n int64) (string, bool) {
	for ; n > 1 && s != ""; n-- {
		_, size := utf8.DecodeRuneInString(s)
		s = s[size:]
	}
	return s, n == 1
}

// Count is regexp_count, whose own argument is the start. It is never null.
func (p *Patterns) Count(c *Call) arrow.Array {
	s, starts := p.start(c, CountFlags), Read[int64](c.Args[3])
	hasPattern, hasStart := validity(c.Rows, c.Args[1]), validity(c.Rows, c.Args[3])
	return build(&result{Call: c}, func(row int) (int64, error) {
		if !hasPattern.has(row) {
			return 0, nil
		}
		re, err := s.regexAt(row)
		if err != nil || !s.hasSubject.has(row) {
			return 0, err
		}
		if !hasStart.has(row) {
			return 0, errNullNumber
		}
		if starts(row) < 1 {
			return 0, errStart
		}
		rest, ok := fromCharacter(s.subjects.at(row), starts(row))
		if !ok {
			return 0, nil
		}
		matches, err := s.find(re, rest, -1)
		return int64(len(matches)), err
	})
}

// Position is regexp_instr, whose own arguments are the start, the occurrence
// and the group. A group is always looked for in the first match.
func (p *Patterns) Position(c *Call) arrow.Array {
	s, r := p.start(c, CountFlags), &result{c, validity(c.Rows, c.Args[1])}
	starts, occurrences, groups := Read[int64](c.Args[3]), Read[int64](c.Args[4]), Read[int64](c.Args[5])
	hasNumbers := validity(c.Rows, c.Args[3:]...)
	for row := range c.Rows {
		if !s.hasSubject.has(row) && s.patterns.at(row) != "" {
			r.setNull(row)
		}
	}
	return build(r, func(row int) (int64, error) {
		subject := s.subjects.at(row)
		if s.patterns.at(row) == "" || subject == "" {
			return 0, nil
		}
		re, err := s.regexAt(row)
		switch {
		case err != nil:
			return 0, err
		case !hasNumbers.has(row):
			return 0, errNullNumber
		case starts(row) < 1 || occurrences(row) < 1:
			return 0, errStart
		}
		rest, _ := fromCharacter(subject, starts(row))
		occurrence, group := int(occurrences(row)), int(max(groups(row), 0))
		if group > 0 {
			occurrence = 1
		}
		matches, err := s.find(re, rest, occurrence)
		if rest == "" || len(matches) < occurrence {
			return 0, err
		}
		m := matches[occurrence-1]
		if _, ok := m.Group(rest, group); !ok {
			return 0, nil
		}
		return starts(row) + int64(utf8.RuneCountInString(rest[:m[2*group]])), nil
	})
}
