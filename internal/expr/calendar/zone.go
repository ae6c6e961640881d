package calendar

import (
	"bytes"
	"compress/gzip"
	_ "embed" // for zones.txt.gz
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Zone is a history of offsets from UTC, in seconds.
type Zone struct {
	name    string
	changes []int64 // ascending instants
	offsets []int64 // before the first change, and after each
}

// UTC also stands for the absence of a zone.
var UTC = fixedZone("UTC", 0)

func fixedZone(name string, offset int64) *Zone { return &Zone{name: name, offsets: []int64{offset}} }

// measuredZones is written by measure_zones.py, which describes it. Builds of
// the zone database differ from LanceDB's before 1970 and after 2099.
//
//go:embed zones.txt.gz
var measuredZones []byte

var namedZones = sync.OnceValue(func() map[string]func() *Zone {
	table, zones := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(measuredZones))))), map[string]func() *Zone{}
	for line := range strings.Lines(string(table)) {
		names, history, _ := strings.Cut(line, "\t")
		for name := range strings.FieldsSeq(names) {
			zones[name] = sync.OnceValue(func() *Zone { return decodeZone(name, strings.Fields(history)) })
		}
	}
	return zones
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("calendar: the embedded zones are corrupt: %w", err))
	}
	return v
}

func decodeZone(name string, history []string) *Zone {
	z, at := &Zone{name: name}, int64(0)
	for i, word := range history {
		if v := must(strconv.ParseInt(word, 10, 64)); i%2 == 0 {
			z.offsets = append(z.offsets, v)
		} else {
			at += v
			z.changes = append(z.changes, at)
		}
	}
	return z
}

// FindZone returns the zone for a name such as Asia/Tokyo, +09:00, +0900 or +09, or nil.
func FindZone(name string) *Zone {
	if load := namedZones()[name]; load != nil {
		return load()
	}
	s := scanner{rest: name}
	sign, hours, minutes := s.sign(), s.number(2, 2), int64(0)
	if s.rest != "" {
		s.skip(":")
		minutes = s.number(2, 2)
	}
	if offset := hours*3600 + minutes*60; sign != 0 && s.done() && offset < SecondsPerDay {
		return fixedZone(name, sign*offset)
	}
	return nil
}

func (z *Zone) period(seconds int64) int {
	i, _ := slices.BinarySearch(z.changes, seconds+1)
	return i
}

// Offset returns how far the zone's clocks are ahead of UTC.
func (z *Zone) Offset(at Instant) int64 { return z.offsets[z.period(at.Seconds)] }

// Wall returns what the zone's clocks show.
func (z *Zone) Wall(at Instant) time.Time { return time.Unix(at.Seconds+z.Offset(at), at.Nanos).UTC() }

// OffsetsShowing returns the offsets at which the zone's clocks show a time,
// and how many there are: none if they skip it, two if they repeat it.
func (z *Zone) OffsetsShowing(wall int64) (offsets [2]int64, n int) {
	for i := z.period(wall - SecondsPerDay); i <= z.period(wall+SecondsPerDay) && n < len(offsets); i++ {
		if z.period(wall-z.offsets[i]) == i {
			offsets[n] = z.offsets[i]
			n++
		}
	}
	return offsets, n
}

// Resolve returns the one instant at which the zone's clocks show wall.
func (z *Zone) Resolve(wall Instant) (Instant, error) {
	offsets, n := z.OffsetsShowing(wall.Seconds)
	if n != 1 {
		return wall, fmt.Errorf("clocks in %s skip or repeat %s", z.name, UTC.Wall(wall).Format(time.DateTime))
	}
	wall.Seconds -= offsets[0]
	return wall, checkRange(wall.Seconds)
}
