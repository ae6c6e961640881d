package daemon

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"lancekeeper/engine"
)

var (
	fragments     = describe("fragments", "Fragments in the newest version.", "table")
	deletedRows   = describe("deleted_rows", "Deleted rows that its fragments still hold.", "table")
	indexSegments = describe("index_segments", "Segments of the index.", "table", "index")
	upkeepBlocked = describe("upkeep_blocked", "1 if pylance is missing, or a compaction or a cleanup fails.", "table")
	stepsDue      = describe("upkeep_steps_due", "Steps to a tidy table, counted up to 16.", "table")
	stepsLost     = describe("upkeep_steps_lost_total", "Steps that other writers superseded.", "table")
	stepsDone     = describe("upkeep_steps_total", "Steps done.", "table", "action")
	stepBytes     = describe("upkeep_bytes_total", "Bytes that those steps wrote, or for clean, freed.", "table", "action")
)

// upkeepMetrics are never changed, so a pass can add to those from before it again and again.
type upkeepMetrics struct {
	latest       *engine.UpkeepReport
	lost         int64
	steps, bytes map[string]int64 // by action
}

func (m upkeepMetrics) plus(r *engine.UpkeepReport) upkeepMetrics {
	if r == nil {
		return m
	}
	sum := upkeepMetrics{new(*r), m.lost + int64(r.StepsLost), map[string]int64{}, map[string]int64{}}
	maps.Copy(sum.steps, m.steps)
	maps.Copy(sum.bytes, m.bytes)
	for _, step := range r.Done {
		sum.steps[step.Action]++
		sum.bytes[step.Action] += step.Bytes
	}
	return sum
}

func (m upkeepMetrics) collect(table string, gauge func(*prometheus.Desc, float64, ...string), counter func(*prometheus.Desc, int64, ...string)) {
	if m.latest == nil {
		return
	}
	gauge(fragments, float64(m.latest.Fragments), table)
	gauge(deletedRows, float64(m.latest.RowsDeleted), table)
	for index, n := range m.latest.Segments {
		gauge(indexSegments, float64(n), table, index)
	}
	gauge(upkeepBlocked, asNumber(m.latest.State == engine.Blocked), table)
	gauge(stepsDue, float64(len(m.latest.Due)), table)
	counter(stepsLost, m.lost, table)
	for action, n := range m.steps {
		counter(stepsDone, n, table, action)
		counter(stepBytes, m.bytes[action], table, action)
	}
}
