package policy

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"lancekeeper/internal/fuzzing"
)

func parseText(text string) (*Config, error) {
	environment := map[string]string{"ROOT": "/srv", "ODD": "a: b #c"}
	d := &decoder{file: "c.yaml", folder: "/etc/lk", lookupEnv: func(name string) (string, bool) {
		value, ok := environment[name]
		return value, ok
	}}
	return d.config([]byte(text))
}

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := parseText(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const sample = `# A comment.
workers: 3
memory: 512MiB
listen: 9464
defaults:
  settle: 0
  max_delay: 1m30s
  on_error: stop
tables:
  - path: ${ROOT}/db/docs.lance
    settle: 3s
    columns:
      "2024": {on_input_change: keep}
  - path: $ROOT/db
    url: /mnt/db
    exclude: ["tmp_*", scratch]
    settle: 1s
    commit_gap: 5s
    columns:
      digest: {on_error: skip}
  - path: /srv/db/d*
    settle: 2s
    on_input_change: recompute
  - /srv/db/tmp_kept.lance
  - ../data
`

func TestTheMostSpecificEntryWins(t *testing.T) {
	c := mustParse(t, sample)
	if c.Workers != 3 || c.Memory != 512<<20 || c.Listen != "127.0.0.1:9464" || !slices.Contains(c.Paths(), "/etc/data") {
		t.Errorf("got %+v", c)
	}
	for table, want := range map[string]time.Duration{
		"/srv/db/docs.lance": 3 * time.Second, "/srv/db/days.lance": 2 * time.Second,
		"/srv/db/other.lance": time.Second, "/elsewhere/t.lance": 0,
	} {
		if rules, included := c.Rules(table); !included || rules.Settle != want || rules.MaxDelay != 90*time.Second {
			t.Errorf("%s: %+v, %t", table, rules, included)
		}
	}
	docs, _ := c.Rules("/srv/db/docs.lance")
	if docs.URL != "/mnt/db/docs.lance" || docs.CommitGap != 5*time.Second {
		t.Errorf("got %+v", docs)
	}
	for column, want := range map[string]ColumnRules{
		"2024": {contract: keep, stops: true}, "digest": {contract: recompute}, "other": {contract: recompute, stops: true},
	} {
		if got := docs.Column(column); got != want {
			t.Errorf("%s: %+v", column, got)
		}
	}
	for name, want := range map[string]bool{"tmp_1": false, "scratch": false, "tmp_kept": true} {
		if _, included := c.Rules("/srv/db/" + name + ".lance"); included != want {
			t.Errorf("%s: included is %t", name, included)
		}
	}
}

func TestListedTablesAreLookedUpNotMatched(t *testing.T) {
	text := "tables:\n  - /db/*\n"
	for i := range 100 {
		text += fmt.Sprintf("  - {path: /db/%d.lance, settle: %[1]dms}\n", i)
	}
	c := mustParse(t, text)
	if rules, _ := c.Rules("/db/7.lance"); rules.Settle != 7*time.Millisecond || len(c.patterns) != 1 {
		t.Errorf("%+v, after matching %d patterns", rules, len(c.patterns))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	want := mustParse(t, sample)
	for name, text := range map[string]string{
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":          utf16,
		"document marker": "---\n" + sample + "...\n",
		"empty documents": "---\n# x\n---\n---\n" + sample + "---\n---\n",
		"ended document":  "---\n...\n---\n" + sample,
		"trailing spaces": strings.ReplaceAll(sample, "\n", "  \n\n"),
		"no last newline": strings.TrimSpace(sample),
		"other spellings": strings.NewReplacer("512MiB", "0.5 gib", "1m30s", `"1m 30s"`, "stop", "Stop", "9464", `":9464"`).Replace(sample),
	} {
		if got, err := parseText(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	for _, empty := range []string{"", "# nothing\n", "---\n", "defaults:\ntables:\n"} {
		if c := mustParse(t, empty); len(c.Paths()) != 0 {
			t.Errorf("%q has paths", empty)
		}
	}
}

func TestAnchorsAndVariables(t *testing.T) {
	c := mustParse(t, `
tables:
  - &slow {path: "/a/${ODD}", settle: 7s}
  - {<<: *slow, path: "${UNSET:-/b}/$$x"}`)
	if rules, _ := c.Rules("/b/$x/t.lance"); rules.Settle != 7*time.Second || !slices.Equal(c.Paths(), []string{"/a/a: b #c", "/b/$x"}) {
		t.Errorf("%+v for %q", rules, c.Paths())
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"defaults:\n  setle: 1s":                                 `c.yaml:2: unknown key "setle" here; did you mean "settle"?`,
		"defaults:\n  maxDelay: 1s":                              `did you mean "max_delay"?`,
		"\nsettle: 1s":                                           `c.yaml:2: unknown key "settle" here; use one of defaults,`,
		"defaults:\n  settle: 100":                               `c.yaml:2: settle: "100" is not a duration; write it with a unit`,
		"defaults:\n  settle: -1s":                               `c.yaml:2: settle: "-1s"`,
		"defaults:\n  settle:\n":                                 `c.yaml:2: settle takes a single value`,
		"defaults:\n  on_error: skpi":                            `c.yaml:2: on_error: "skpi" is not a choice; did you mean "skip"?`,
		"defaults:\n  catch_up: 61 * * * *":                      `c.yaml:2: catch_up: "61 * * * *" is not a schedule`,
		"defaults:\n  catch_up: 0 0 30 2 *":                      `never comes round`,
		"defaults:\n  catch_up: TZ=UTC":                          `without a schedule`,
		"defaults:\n  catch_up: */15 * * * *":                    `c.yaml:2: `,
		"defaults:\n  time_zone: Mars/Base":                      `c.yaml:2: time_zone:`,
		"defaults:\n\tsettle: 1s":                                `c.yaml:2: this line is indented with a tab`,
		"workers: 1\nworkers: 2":                                 `c.yaml:2: `,
		"workers: 0":                                             `c.yaml:1: workers:`,
		"memory: 512":                                            `c.yaml:1: memory: "512" is out of range`,
		"listen: everywhere":                                     `c.yaml:1: listen:`,
		"workers: 1\n---\nworkers: 2":                            `c.yaml:3: a second YAML document`,
		"workers: 1\n---\n---\nworkers: 2":                       `c.yaml:4: a second YAML document`,
		"defaults:\n  catch_up: '@every -5m'":                    `c.yaml:2: catch_up: "@every -5m" is too short`,
		"tables: /db":                                            `c.yaml:1: tables takes a list`,
		"tables:\n  - settle: 1s":                                `c.yaml:2: this entry of tables has no path`,
		"tables:\n  - /db\n  - /db/":                             `c.yaml:3: /db is listed twice`,
		"tables:\n  - path: $NOPE/db":                            `c.yaml:2: path: the environment variable NOPE is not set`,
		"tables:\n  - path: /db/[a":                              `c.yaml:2: path: "/db/[a" is not a valid pattern`,
		"tables:\n  - {path: /db/*, url: /x}":                    `c.yaml:2: url needs a path without wildcards`,
		"tables:\n  - path: /db\n    columns: {c: {shedule: 1}}": `c.yaml:3: unknown key "shedule" here; did you mean "schedule"?`,
		"tables:\n  - path: /caf\xe9":                            `c.yaml:2: this line is not UTF-8`,
	} {
		if _, err := parseText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestNextCatchUp(t *testing.T) {
	friday := time.Date(2026, 7, 3, 12, 1, 0, 0, time.UTC)
	for settings, want := range map[string]string{
		`settle: 1s`:    "2026-07-03T12:15:00Z",
		`catch_up: off`: "0001-01-01T00:00:00Z",
		`catch_up: "0 2 * * *", time_zone: Europe/Berlin`:                    "2026-07-04T00:00:00Z",
		`catch_up: "CRON_TZ=Asia/Tokyo 0 2 * * *", time_zone: Europe/Berlin`: "2026-07-03T17:00:00Z",
		`catch_up: "0 0 * * 7", time_zone: UTC`:                              "2026-07-05T00:00:00Z",
		`catch_up: "30 13 * * 5-7", time_zone: UTC`:                          "2026-07-03T13:30:00Z",
	} {
		rules, _ := mustParse(t, "tables: [{path: /db, "+settings+"}]").Rules("/db/t.lance")
		if got := rules.NextCatchUp(friday).UTC().Format(time.RFC3339); got != want {
			t.Errorf("%s: %s, want %s", settings, got, want)
		}
	}
}

func TestDaylightSavingSkipsAndRepeatsATime(t *testing.T) {
	rules, _ := mustParse(t, `defaults: {catch_up: "30 2 * * *", time_zone: Europe/Berlin}`).Rules("/db/t.lance")
	for after, want := range map[string]string{
		"2026-03-28T01:30:00Z": "2026-03-30T00:30:00Z",
		"2026-10-25T00:30:00Z": "2026-10-25T01:30:00Z",
	} {
		from, _ := time.Parse(time.RFC3339, after)
		if got := rules.NextCatchUp(from).UTC().Format(time.RFC3339); got != want {
			t.Errorf("after %s: %s, want %s", after, got, want)
		}
	}
}

func TestTheDefaultMaxDelayLeavesRoomToSettle(t *testing.T) {
	for settings, want := range map[string]time.Duration{
		"": 2 * time.Second, "settle: 10s": 20 * time.Second, "settle: 10s, max_delay: 0": 0,
	} {
		if rules, _ := mustParse(t, "defaults: {"+settings+"}").Rules("/db/t.lance"); rules.MaxDelay != want {
			t.Errorf("%s: %s, want %s", settings, rules.MaxDelay, want)
		}
	}
}

func TestConfigsThatWouldExhaustMemory(t *testing.T) {
	const n = 20_000
	for want, texts := range map[string][]string{
		"more than 32 deep": {
			strings.Repeat("[", n) + strings.Repeat("]", n), strings.Repeat("- ", n), strings.Repeat("? ", n),
			strings.Repeat("{a: ", n) + strings.Repeat("}", n),
		},
		"longer than 1024": {strings.Repeat("k", n) + ": [" + strings.Repeat("1,", n) + "]"},
	} {
		for _, text := range texts {
			fuzzing.InProportion(t, len(text), func() {
				if _, err := parseText(text); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%.10s: got %.100v, want %q", text, err, want)
				}
			})
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(sample)
	f.Add("a: &a {<<: *a}\ntables: [*a, ]")
	f.Add("tables: [{path: a, columns: {b: {on_error: stop}}}]")
	f.Fuzz(func(t *testing.T, text string) {
		var c *Config
		var err error
		fuzzing.InProportion(t, len(text), func() { c, err = parseText(text) })
		if err == nil {
			rules, _ := c.Rules("/srv/db/t.lance")
			rules.NextCatchUp(time.Now())
		} else if !strings.HasPrefix(err.Error(), "c.yaml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
