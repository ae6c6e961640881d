package daemon

import (
	"math"
	"time"

	"lancekeeper/daemon/internal/statuspage"
)

// speedWindow is the least time over which speed is measured, once the work has run for that long.
const speedWindow = 30 * time.Second

// progress follows a table's backlog, over all the passes that it takes.
type progress struct {
	planned, done int64 // the sums of what the engine has told
	// At the end of a time slice the engine takes back its unfinished fragments, and
	// the next pass counts them again. These two do not follow that dip.
	total, mostDone int64
	older, newer    sample
}

type sample struct {
	at   time.Time
	done int64
}

// startPass forgets the rows that the last pass left, as this one plans them again.
func (p *progress) startPass() { p.planned = p.done }

func (p *progress) add(planned, done int64, now time.Time) {
	p.planned, p.done = p.planned+planned, p.done+done
	if planned > 0 {
		p.total = p.planned
	}
	p.mostDone = min(max(p.mostDone, p.done), p.total)
	switch latest := (sample{now, p.mostDone}); {
	case p.newer.at.IsZero():
		p.older, p.newer = latest, latest
	case now.Sub(p.newer.at) >= speedWindow && latest.done > p.newer.done:
		p.older, p.newer = p.newer, latest
	}
}

// at measures up to now, so that the time left grows while the work is stalled.
func (p *progress) at(now time.Time) statuspage.Progress {
	shown := statuspage.Progress{Done: p.mostDone, Total: p.total}
	if rows, took := p.mostDone-p.older.done, now.Sub(p.older.at); rows > 0 && took > 0 {
		speed := float64(rows) / took.Seconds()
		shown.RowsPerSecond, shown.SecondsLeft = math.Ceil(speed*100)/100, math.Ceil(float64(p.total-p.mostDone)/speed)
	}
	return shown
}
