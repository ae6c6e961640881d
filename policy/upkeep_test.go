package policy

import (
	"strings"
	"testing"
	"time"
)

func TestUpkeepSettingsAreInheritedKeyByKey(t *testing.T) {
	c := mustParse(t, `
defaults:
  upkeep: {keep_versions: 1d12h, interpreter: venv/python}
  indexes: {id: btree, text: fts}
tables:
  - {path: /db/a.lance, upkeep: {compact: off, keep_versions: all}, indexes: {text: off, v: {kind: IVF_PQ, metric: Cosine}}}
  - {path: /db/b.lance, upkeep: off}
`)
	other, _ := c.Rules("/db/other.lance")
	if u := other.Upkeep; !u.Compact || !u.Indexes || *u.KeepVersions != 36*time.Hour || u.Interpreter != "/etc/lk/venv/python" || len(u.Declared) != 2 {
		t.Errorf("other: %+v", u)
	}
	a, _ := c.Rules("/db/a.lance")
	if u := a.Upkeep; u.Compact || !u.Indexes || u.KeepVersions != nil || len(u.Declared) != 2 || u.Declared[0].Named ||
		!u.Declared[1].Named || u.Declared[1].Kind != "ivf_pq" || u.Declared[1].Options["metric"] != "cosine" {
		t.Errorf("a: %+v", u)
	}
	c.TurnOnUpkeep()
	if b, _ := c.Rules("/db/b.lance"); b.Upkeep.On || b.Upkeep.Compact || b.Upkeep.KeepVersions != nil || !b.Upkeep.IsActive() {
		t.Errorf("b: %+v", b.Upkeep)
	}
	if rules, _ := new(Config).Rules("/t"); rules.Upkeep.IsActive() {
		t.Error("upkeep is on by default")
	}
}

func TestHeavyStepsStartInTheHourAfterAScheduledTime(t *testing.T) {
	rules, _ := mustParse(t, `defaults: {time_zone: Asia/Tokyo, upkeep: {schedule: "0 1-2 * * *"}}`).Rules("/t")
	for clock, want := range map[string]bool{"00:59": false, "01:00": true, "02:59": true, "03:01": false} {
		now, _ := time.Parse(time.RFC3339, "2026-01-01T"+clock+":00+09:00")
		if got := rules.Upkeep.AllowsHeavySteps(now); got != want {
			t.Errorf("at %s: got %t", clock, got)
		}
	}
}

func TestMistakesInUpkeep(t *testing.T) {
	for settings, want := range map[string]string{
		"upkeep: yes":                                "is not a choice",
		"upkeep: ":                                   "takes a single value",
		"upkeep: {keep_version: 7d}":                 `did you mean "keep_versions"`,
		"upkeep: {keep_versions: 10}":                "such as 7d",
		"upkeep: {keep_versions: 0}":                 "such as 7d",
		"upkeep: {keep_versions: 1d-25h}":            "such as 7d",
		`upkeep: {schedule: "@every 1h"}`:            "names no hours",
		"indexes: {v: ivfpq}":                        `did you mean "ivf_pq"`,
		"indexes: {v: {metric: dot}}":                "needs a kind",
		"indexes: {v: {kind: btree, metric: dot}}":   "btree has no option metric",
		"indexes: {v: {kind: ivf_sq, metric: taxi}}": "is not a choice",
		"indexes: [v]":                               "key: value",
	} {
		if _, err := parseText("defaults:\n  " + settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
