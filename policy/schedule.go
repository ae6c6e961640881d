package policy

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a static binary cannot count on the host's zone files

	"github.com/robfig/cron/v3"
)

// schedule is a cron line. Without a spec it stands for "off".
type schedule struct{ spec cron.Schedule }

var everyQuarterHour, _ = parseSchedule("*/15 * * * *")

func parseSchedule(text string) (*schedule, error) {
	text = strings.TrimSpace(text)
	if text == "off" {
		return &schedule{}, nil
	}
	const hint = `write five cron fields such as "0 2 * * *", or @daily, "@every 10m" or off`
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") { // the library panics on it
		return nil, errors.New("a time zone without a schedule; " + hint)
	}
	spec, err := cron.ParseStandard(sundayAsZero(text))
	if err != nil {
		return nil, fmt.Errorf("%q is not a schedule (%w); %s", text, err, hint)
	}
	// The library rounds a shorter interval up to a second.
	if _, every, ok := strings.Cut(text, "@every "); ok {
		if interval, err := time.ParseDuration(every); err == nil && interval < time.Second {
			return nil, fmt.Errorf("%q is too short; use at least 1s", text)
		}
	}
	if spec.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, fmt.Errorf("%q never comes round", text)
	}
	return &schedule{spec}, nil
}

// sundayAsZero accepts crontab's 7 for Sunday, which the library does not.
func sundayAsZero(text string) string {
	fields := strings.Fields(text)
	if len(fields) < 5 {
		return text
	}
	days := strings.Split(fields[len(fields)-1], ",")
	for i, day := range days {
		if day == "7" {
			days[i] = "0"
		} else if from, ok := strings.CutSuffix(day, "-7"); ok {
			days[i] = from + "-6,0"
		}
	}
	fields[len(fields)-1] = strings.Join(days, ",")
	return strings.Join(fields, " ")
}

// in reads the schedule in a time zone, unless it names its own.
func (s *schedule) in(zone *time.Location) cron.Schedule {
	if s == nil {
		return nil
	}
	if spec, ok := s.spec.(*cron.SpecSchedule); ok && zone != nil && spec.Location == time.Local {
		zoned := *spec
		zoned.Location = zone
		return &zoned
	}
	return s.spec
}
