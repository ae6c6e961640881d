package calendar

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Parts says what a value has to show.
type Parts uint8

// The parts of a Reading.
const (
	HasDate Parts = 1 << iota
	HasClock
	HasOffset
)

// Reading is what a calendar and a clock show, and the offset of their zone.
type Reading struct {
	Wall   time.Time
	Offset int64
	Parts  Parts
}

// Format is a strftime format in the dialect of Rust's chrono. It is safe for concurrent use.
type Format struct {
	text  string
	steps []step
	needs Parts
	err   error
	// For a text that ends in " %Z", the format of what precedes the zone's name.
	beforeZone *Format
}

// step is a directive or a piece of literal text.
type step struct {
	needs Parts
	write func(dst []byte, r Reading) []byte // nil if it can only be read
	read  func(p *parsed)
}

var abbreviations = map[string]string{
	"D": "%m/%d/%y", "x": "%m/%d/%y", "F": "%Y-%m-%d", "v": "%e-%b-%Y", "h": "%b", "c": "%a %b %e %T %Y",
	"R": "%H:%M", "T": "%H:%M:%S", "X": "%H:%M:%S", "r": "%I:%M:%S %p", "n": "\n", "t": "\t",
}

// Compile never fails: as in LanceDB, a bad format fails the values that it is used on.
func Compile(text string) *Format {
	f := &Format{text: text}
	f.add(text)
	if strings.HasSuffix(strings.TrimSpace("."+text), " %Z") {
		f.beforeZone = &Format{text: text}
		f.beforeZone.add(text[:len(text)-len(" %Z")])
	}
	return f
}

func (f *Format) add(text string) {
	for text != "" && f.err == nil {
		if text[0] == '%' {
			text = f.addDirective(text[1:])
			continue
		}
		if rest := strings.TrimLeftFunc(text, unicode.IsSpace); rest != text {
			space := literal(text[:len(text)-len(rest)])
			space.read = (*parsed).skipSpace
			f.push(space)
			text = rest
			continue
		}
		rest := strings.TrimLeftFunc(text, func(r rune) bool { return r != '%' && !unicode.IsSpace(r) })
		f.push(literal(text[:len(text)-len(rest)]))
		text = rest
	}
}

// addDirective takes the text after a percent sign, and returns what follows the directive.
func (f *Format) addDirective(text string) string {
	if len(text) > 1 && strings.Contains("-0_", text[:1]) {
		if n, ok := numbers[text[1:2]]; ok {
			n.pad = text[0]
			f.push(n.step())
			return text[2:]
		}
	}
	for end := 1; end <= min(len(text), len(":::z")); end++ {
		if n, ok := numbers[text[:end]]; ok {
			f.push(n.step())
		} else if s, ok := directives[text[:end]]; ok {
			f.push(s)
		} else if long, ok := abbreviations[text[:end]]; ok {
			f.add(long)
		} else if text[:end] == "+" {
			f.push(rfc3339())
		} else {
			continue
		}
		return text[end:]
	}
	f.err = fmt.Errorf("the format %.60q has an unknown directive at %.5q", f.text, "%"+text)
	return ""
}

func (f *Format) push(s step) { f.steps, f.needs = append(f.steps, s), f.needs|s.needs }

func literal(text string) step {
	return step{
		write: func(dst []byte, _ Reading) []byte { return append(dst, text...) },
		read:  func(p *parsed) { p.require(p.skip(text)) },
	}
}

// rfc3339 is %+, which reads more loosely than it writes.
func rfc3339() step {
	written, date, clock := Compile("%FT%T%.f%:z"), Compile("%Y -%m -%d"), Compile("%H :%M :%S%.f ")
	return step{written.needs, func(dst []byte, r Reading) []byte {
		dst, _ = written.Append(dst, r) // the format that holds this step has checked r's parts
		return dst
	}, func(p *parsed) {
		p.follow(date)
		p.require(p.skipFolded("T") || p.skip(" "))
		p.follow(clock)
		if p.skipFolded("UTC") || p.skipFolded("Z") {
			p.set(offset, 0)
		} else {
			p.readOffset(false)
		}
	}}
}

// Append writes r.
func (f *Format) Append(dst []byte, r Reading) ([]byte, error) {
	if f.err != nil {
		return dst, f.err
	}
	if f.needs&^r.Parts != 0 {
		return dst, fmt.Errorf("the format %.60q needs a date or a zone that the value lacks", f.text)
	}
	for _, s := range f.steps {
		if s.write == nil {
			return dst, errors.New("%#z is only for reading")
		}
		dst = s.write(dst, r)
	}
	return dst, nil
}
