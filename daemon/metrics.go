package daemon

import (
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"lancekeeper/engine"
)

// metrics are kept as plain numbers and become series only when scraped, so
// that a table or column that is gone leaves none behind.
type metrics struct {
	registry *prometheus.Registry
	passes   *prometheus.CounterVec
	passTime prometheus.Histogram
	configOK prometheus.Gauge

	mu     sync.Mutex
	tables map[string]*tableMetrics
}

type tableMetrics struct {
	behind                     time.Time // zero while nothing is known to be pending
	blocked                    bool
	commits, conflicts, wasted int64
	columns                    map[string]columnMetrics
	indexes                    map[string]indexMetrics
	upkeep                     upkeepMetrics
}

type indexMetrics struct {
	unindexed, harvested, scanned int64
	blocked                       bool
}

type columnMetrics struct {
	pending, failed, filled, computed int64
	blocked                           bool
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("lancekeeper_"+name, help, labels, nil)
}

var (
	tablesWatched = describe("tables", "Tables being watched.")
	tableBlocked  = describe("table_blocked", "1 if the table is refused or its last pass failed.", "table")
	oldestPending = describe("oldest_pending_commit_age_seconds", "Time since we learnt of the oldest commit that is not caught up with; 0 if none.", "table")
	commits       = describe("commits_total", "Versions that we committed.", "table")
	conflicts     = describe("conflicts_total", "Commit attempts lost to another writer.", "table")
	wastedRows    = describe("wasted_rows_total", "Rows computed for files that could not be committed.", "table")
	columnBlocked = describe("column_blocked", "1 if the column is refused.", "table", "column")
	pendingRows   = describe("pending_rows", "Live rows in fragments that are yet to be filled or checked.", "table", "column")
	failedRows    = describe("failed_rows", "Live rows that stay null because the expression fails on them.", "table", "column")
	filledRows    = describe("rows_filled_total", "Rows that got a new value.", "table", "column")
	computedRows  = describe("rows_computed_total", "Rows that reached the expression.", "table", "column")
	indexBlocked  = describe("index_blocked", "1 if an index that we keep is refused, or its update fails.", "table", "index")
	unindexedRows = describe("unindexed_rows", "Live rows that the index does not cover.", "table", "index")
	harvested     = describe("fragments_harvested_total", "Fragments indexed from their seed.", "table", "index")
	scanned       = describe("fragments_scanned_total", "Fragments indexed by reading the column.", "table", "index")
)

func newMetrics() *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		tables:   map[string]*tableMetrics{},
		passes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "lancekeeper_passes_total", Help: "Passes, by the state that they left their table in.",
		}, []string{"state"}),
		passTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "lancekeeper_pass_duration_seconds", Help: "Time of a pass, its waits included.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 11),
		}),
		configOK: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "lancekeeper_config_ok", Help: "0 if the last reload was refused.",
		}),
	}
	m.configOK.Set(1)
	for _, state := range []engine.State{engine.Current, engine.Pending, engine.FailedRows, engine.Blocked, engine.Error} {
		m.passes.WithLabelValues(string(state))
	}
	m.registry.MustRegister(m, m.passes, m.passTime, m.configOK,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Describe sends nothing: the set of series follows the tables.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, asText(labels)...)
	}
	counter := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), asText(labels)...)
	}
	gauge(tablesWatched, float64(len(m.tables)))
	for table, t := range m.tables {
		var age time.Duration
		if !t.behind.IsZero() {
			age = time.Since(t.behind)
		}
		gauge(oldestPending, age.Seconds(), table)
		gauge(tableBlocked, asNumber(t.blocked), table)
		counter(commits, t.commits, table)
		counter(conflicts, t.conflicts, table)
		counter(wastedRows, t.wasted, table)
		t.upkeep.collect(table, gauge, counter)
		for index, i := range t.indexes {
			gauge(indexBlocked, asNumber(i.blocked), table, index)
			gauge(unindexedRows, float64(i.unindexed), table, index)
			counter(harvested, i.harvested, table, index)
			counter(scanned, i.scanned, table, index)
		}
		for column, c := range t.columns {
			gauge(columnBlocked, asNumber(c.blocked), table, column)
			gauge(pendingRows, float64(c.pending), table, column)
			gauge(failedRows, float64(c.failed), table, column)
			counter(filledRows, c.filled, table, column)
			counter(computedRows, c.computed, table, column)
		}
	}
}

// asText quotes the names that a label cannot hold or that could steer a terminal,
// and those that look quoted, so that no two become the same.
func asText(labels []string) []string {
	for i, name := range labels {
		isControl := func(r rune) bool { return !unicode.IsGraphic(r) }
		if !utf8.ValidString(name) || strings.ContainsFunc(name, isControl) || strings.HasPrefix(name, `"`) {
			labels[i] = strconv.Quote(name)
		}
	}
	return labels
}

func asNumber(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (m *metrics) update(table string, change func(*tableMetrics)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tables[table] == nil {
		m.tables[table] = &tableMetrics{}
	}
	change(m.tables[table])
}

func (m *metrics) forget(table string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tables, table)
}

func (m *metrics) reloaded(ok bool) { m.configOK.Set(asNumber(ok)) }

func (m *metrics) behindSince(table string, at time.Time) {
	m.update(table, func(t *tableMetrics) { t.behind = earlier(t.behind, at) })
}

// planned updates the pending counts from a dry run, whose report lacks what the
// last pass did or gave up on.
func (m *metrics) planned(r engine.Report) {
	m.update(r.Table, func(t *tableMetrics) {
		columns, indexes := map[string]columnMetrics{}, map[string]indexMetrics{}
		for _, c := range r.Columns {
			column := t.columns[c.Name]
			column.pending = c.RowsPending
			columns[c.Name] = column
		}
		for _, i := range r.Indexes {
			index := t.indexes[i.Name]
			index.unindexed = i.RowsUnindexed
			indexes[i.Name] = index
		}
		t.columns, t.indexes, t.upkeep = columns, indexes, t.upkeep.plus(r.Upkeep)
	})
}

// passed ends a pass. nextEvent is the first event since its start, if any.
func (m *metrics) passed(r engine.Report, took time.Duration, nextEvent time.Time) {
	m.passes.WithLabelValues(string(r.State)).Inc()
	m.passTime.Observe(took.Seconds())
	left := r.Unfinished || r.Reason != ""
	for _, c := range r.Columns {
		left = left || c.State == engine.Blocked || c.RowsPending > 0 && c.Reason != ""
	}
	m.update(r.Table, func(t *tableMetrics) {
		if t.blocked = r.Reason != ""; !left {
			t.behind = nextEvent
		}
	})
}

// passMeter adds one pass's running totals to the table's.
type passMeter struct {
	metrics *metrics
	before  tableMetrics
}

func (m *metrics) startPass(table string) passMeter {
	meter := passMeter{metrics: m}
	m.update(table, func(t *tableMetrics) { meter.before = *t })
	return meter
}

func (p passMeter) observe(r engine.Report) {
	p.metrics.update(r.Table, func(t *tableMetrics) {
		t.commits = p.before.commits + int64(r.Commits)
		t.conflicts = p.before.conflicts + int64(r.Conflicts)
		t.wasted, t.upkeep = p.before.wasted+r.RowsWasted, p.before.upkeep.plus(r.Upkeep)
		if r.Err != nil && len(r.Columns)+len(r.Indexes) == 0 {
			return // the pass saw no columns, which does not mean that they are gone
		}
		t.indexes = make(map[string]indexMetrics, len(r.Indexes))
		for _, i := range r.Indexes {
			before := p.before.indexes[i.Name]
			t.indexes[i.Name] = indexMetrics{
				unindexed: i.RowsUnindexed, blocked: i.State == engine.Blocked,
				harvested: before.harvested + int64(i.FragmentsHarvested), scanned: before.scanned + int64(i.FragmentsScanned),
			}
		}
		t.columns = make(map[string]columnMetrics, len(r.Columns))
		for _, c := range r.Columns {
			before := p.before.columns[c.Name]
			t.columns[c.Name] = columnMetrics{
				pending: c.RowsPending, failed: c.RowsFailed, blocked: c.State == engine.Blocked,
				filled: before.filled + c.RowsWritten, computed: before.computed + c.RowsComputed,
			}
		}
	})
}
