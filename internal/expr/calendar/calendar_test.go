package calendar

import (
	"math"
	"testing"
	"time"
)

func TestZonesAreLanceDBs(t *testing.T) {
	for _, c := range []struct {
		zone, at string
		offset   int64
	}{
		{"America/New_York", "2024-03-10T06:59:59", -5 * 3600},
		{"America/New_York", "2024-03-10T07:00:00", -4 * 3600},
		{"America/New_York", "2100-07-01T00:00:00", -5 * 3600}, // no daylight saving after 2099
		{"Europe/Amsterdam", "1930-01-01T00:00:00", 0},         // merged with Brussels
		{"Africa/Monrovia", "1971-01-01T00:00:00", -2670},
		{"-0330", "2024-01-01T00:00:00", -12600},
	} {
		at, err := ParseTimestamp(c.at, UTC)
		if got := FindZone(c.zone).Offset(at); err != nil || got != c.offset {
			t.Errorf("%s at %s: got %d, %v, want %d", c.zone, c.at, got, err, c.offset)
		}
	}
	for _, name := range []string{"", "Local", "utc", "+24:00", "+1", "+01:", "0100"} {
		if FindZone(name) != nil {
			t.Errorf("%q is a zone", name)
		}
	}
}

func TestTicksSurviveTheExtremes(t *testing.T) {
	for _, want := range []int64{math.MinInt64, -1, 0, math.MaxInt64} {
		at, _ := FromTicks(want, 1e9)
		if got, err := at.Ticks(1e9); got != want || err != nil {
			t.Errorf("got %d, %v, want %d", got, err, want)
		}
	}
}

func FuzzReadersDoNotPanic(f *testing.F) {
	f.Add("2024-02-29T23:59:60.5 Asia/Tokyo", "%FT%T%.f %Z")
	f.Add("9223372036854775807 60", "%s %S")
	f.Add("-1.5 mons 3h", "%-")
	f.Fuzz(func(_ *testing.T, text, format string) {
		_, _ = ParseTimestamp(text, UTC)
		_, _ = ParseDate(text)
		_, _ = ParseClock(text)
		_, _ = ParseInterval(text, "second")
		compiled := Compile(format)
		_, _ = compiled.ParseTimestamp(text)
		_, _ = compiled.ParseClock(text)
		_, _ = compiled.Append(nil, Reading{time.Unix(firstSecond, 1).UTC(), -2670, HasDate | HasClock | HasOffset})
	})
}
