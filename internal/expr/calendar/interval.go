package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Interval is a span of the calendar. Its months and days have no fixed length, and each fit 32 bits.
type Interval struct{ Months, Days, Nanos int64 }

// unit is a word in the text of an interval.
type unit struct {
	names string
	whole Interval
	// fraction is what a fraction of the unit is a fraction of. What is left over is dropped.
	fraction Interval
}

func months(names string, n int64) unit { return unit{names, Interval{Months: n}, Interval{Months: n}} }

func days(names string, n int64) unit {
	return unit{names, Interval{Days: n}, Interval{Nanos: n * SecondsPerDay * 1e9}}
}

func exact(names string, d time.Duration) unit {
	return unit{names, Interval{Nanos: int64(d)}, Interval{Nanos: int64(d)}}
}

var units = func() map[string]*unit {
	byName := map[string]*unit{}
	for _, u := range []unit{
		months("century centuries c cent cents", 1200),
		months("decade decades dec decs", 120),
		months("year years y yr yrs", 12),
		{"month months mon mons", Interval{Months: 1}, Interval{Days: 30}},
		days("week weeks w", 7),
		days("day days d", 1),
		exact("hour hours h hr hrs", time.Hour),
		exact("minute minutes m min mins", time.Minute),
		exact("second seconds s sec secs", time.Second),
		exact("millisecond milliseconds ms msec msecs msecond mseconds", time.Millisecond),
		exact("microsecond microseconds us usec usecs usecond useconds", time.Microsecond),
		exact("nanosecond nanoseconds", time.Nanosecond),
	} {
		for name := range strings.FieldsSeq(u.names) {
			byName[name] = &u
		}
	}
	return byName
}()

// UnitName returns the full singular name for a lower-case unit such as "hrs", and any other word as it is.
func UnitName(word string) string {
	if u := units[word]; u != nil {
		word, _, _ = strings.Cut(u.names, " ")
	}
	return word
}

// ParseInterval reads text such as "1 day 2.5h". A last amount without a unit is in defaultUnit.
func ParseInterval(text, defaultUnit string) (Interval, error) {
	words := strings.Split(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, text), " ")
	var total Interval
	var seen []*unit
	for len(words) > 0 {
		name := strings.TrimLeft(words[0], "0123456789.-")
		amount := strings.TrimSuffix(words[0], name)
		if words = words[1:]; name == "" && len(words) > 0 {
			name, words = words[0], words[1:]
		} else if name == "" {
			name = defaultUnit
		}
		u := units[strings.ToLower(name)]
		if u == nil || slices.Contains(seen, u) || strings.Contains(name, "İ") { // which only Go lowers to a plain i
			return total, unreadable(text, "an interval")
		}
		seen = append(seen, u)
		part, err := u.times(amount)
		if err == nil {
			total, err = total.Plus(part)
		}
		if err != nil {
			return total, fmt.Errorf("%w: %w", unreadable(text, "an interval"), err)
		}
	}
	return total, nil
}

func (u *unit) times(amount string) (Interval, error) {
	const mostDigits = 15
	s := scanner{rest: amount}
	sign, whole, fraction, denominator := cmp.Or(s.sign(), 1), int64(0), int64(0), int64(1)
	if !strings.HasPrefix(s.rest, ".") {
		whole = s.number(1, math.MaxInt)
	}
	if s.skip(".") {
		denominator = powerOfTen(min(s.digitsAhead(), mostDigits))
		fraction = s.number(1, mostDigits)
	}
	if !s.done() {
		return Interval{}, fmt.Errorf("%.20q is not an amount", amount)
	}
	if _, err := Scale(whole, max(u.whole.Months, u.whole.Days, u.whole.Nanos)); err != nil {
		return Interval{}, err
	}
	share := func(of int64) int64 {
		// Every unit is a small number times a power of ten, so cancelling avoids overflow.
		over := denominator
		for of%10 == 0 && over > 1 {
			of, over = of/10, over/10
		}
		return sign * (fraction * of / over)
	}
	whole *= sign
	return Interval{whole * u.whole.Months, whole * u.whole.Days, whole * u.whole.Nanos}.
		Plus(Interval{share(u.fraction.Months), share(u.fraction.Days), share(u.fraction.Nanos)})
}

// Plus adds months to months, days to days and nanoseconds to nanoseconds.
func (v Interval) Plus(w Interval) (Interval, error) { return v.combine(w, Sum) }

// Minus is Plus for subtraction.
func (v Interval) Minus(w Interval) (Interval, error) { return v.combine(w, Difference) }

func (v Interval) combine(w Interval, op func(a, b int64) (int64, error)) (Interval, error) {
	m, monthsErr := op(v.Months, w.Months)
	d, daysErr := op(v.Days, w.Days)
	n, nanosErr := op(v.Nanos, w.Nanos)
	if errors.Join(monthsErr, daysErr, nanosErr) != nil || m != int64(int32(m)) || d != int64(int32(d)) {
		return v, ErrRange
	}
	return Interval{m, d, n}, nil
}

// Compare orders by months first, so a month is longer than any number of days.
func (v Interval) Compare(w Interval) int {
	return cmp.Or(cmp.Compare(v.Months, w.Months), cmp.Compare(v.Days, w.Days), cmp.Compare(v.Nanos, w.Nanos))
}

// Shift moves an instant by sign times v: the months and then the days on z's clocks, the rest exactly.
func (v Interval) Shift(at Instant, z *Zone, sign int64) (_ Instant, err error) {
	if v.Months != 0 {
		wall, err := AddMonths(z.Wall(at), sign*v.Months)
		if err != nil {
			return at, err
		}
		if at, err = z.Resolve(Instant{wall.Unix(), at.Nanos}); err != nil {
			return at, err
		}
	}
	if v.Days != 0 {
		if at, err = z.Resolve(Instant{at.Seconds + z.Offset(at) + sign*v.Days*SecondsPerDay, at.Nanos}); err != nil {
			return at, err
		}
	}
	nanos := at.Nanos + sign*(v.Nanos%1e9)
	at = Instant{at.Seconds + sign*(v.Nanos/1e9) + FloorDiv(nanos, 1e9), floorMod(nanos, 1e9)}
	return at, checkRange(at.Seconds)
}

// Append writes v as in "1 mons 2 days 3 hours 4.000000000 secs".
func (v Interval) Append(dst []byte) []byte {
	if v == (Interval{}) {
		return append(dst, "0 secs"...)
	}
	names := [...]string{"mons", "days", "hours", "mins"}
	for i, amount := range [...]int64{v.Months, v.Days, v.Nanos / 3600e9, v.Nanos / 60e9 % 60} {
		if amount != 0 {
			dst = fmt.Appendf(dst, "%d %s ", amount, names[i])
		}
	}
	switch nanos := v.Nanos % 60e9; {
	case nanos < 0:
		return fmt.Appendf(dst, "-%d.%09d secs", -nanos/1e9, -nanos%1e9)
	case nanos > 0:
		return fmt.Appendf(dst, "%d.%09d secs", nanos/1e9, nanos%1e9)
	}
	return dst[:len(dst)-1]
}

// AppendDuration writes v ticks as in "1 days 2 hours 3 mins 4.500 secs", or else as in "PT93784.5S".
func AppendDuration(dst []byte, v, perSecond int64, iso bool) []byte {
	seconds, fraction, sign := v/perSecond, v%perSecond, ""
	if fraction < 0 || iso && v < 0 {
		fraction, sign = -fraction, "-"
	}
	digits := fmt.Sprint(perSecond + fraction)[1:]
	switch {
	case perSecond == 1 && (v > math.MaxInt64/1000 || v < -math.MaxInt64/1000), perSecond == 1000 && v == math.MinInt64:
		return append(dst, "<invalid>"...)
	case iso && v == 0:
		return append(dst, "P0D"...)
	case iso:
		return fmt.Appendf(dst, "%sPT%d%sS", sign, max(seconds, -seconds), strings.TrimRight("."+digits, ".0"))
	}
	dst = fmt.Appendf(dst, "%d days %d hours %d mins ", seconds/SecondsPerDay, seconds/3600%24, seconds/60%60)
	if seconds %= 60; sign != "" {
		seconds = -seconds
	}
	return fmt.Appendf(dst, "%s%d%s secs", sign, seconds, strings.TrimSuffix("."+digits, "."))
}
