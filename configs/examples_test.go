package configs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"lancekeeper/policy"
)

func TestExamplesLoad(t *testing.T) {
	t.Setenv("LANCEDB_ROOT", "")
	want := map[string][]string{
		"config.yaml":  nil,
		"minimal.yaml": {"/srv/lancedb"},
		"full.yaml":    {"/srv/lancedb", "/srv/lancedb/docs.lance", "/srv/lancedb/chunks.lance", "/srv/tenants/*/events.lance", "s3://my-bucket/lancedb", "/mnt/volumes/shop"},
	}
	names, _ := filepath.Glob("*.yaml")
	if len(names) != len(want) {
		t.Errorf("found %v, want %d examples", names, len(want))
	}
	for _, name := range names {
		config, err := policy.Load(name)
		if err != nil {
			t.Error(err)
		} else if !slices.Equal(config.Paths(), want[name]) {
			t.Errorf("%s lists %v, want %v", name, config.Paths(), want[name])
		}
	}
}

func TestDefaultConfigLoadsUncommented(t *testing.T) {
	config, err := load(t, regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAllString(read(t, "config.yaml"), "$1"))
	if err != nil {
		t.Fatal(err)
	}
	if len(config.Paths()) != 1 || config.Listen != "127.0.0.1:9464" {
		t.Errorf("got tables %v and listen %q", config.Paths(), config.Listen)
	}
}

// The loader answers a key that resembles none by listing all that it knows there.
func TestFullExampleHasEveryKey(t *testing.T) {
	full := read(t, "full.yaml")
	for _, place := range []string{"KEY", "defaults: {KEY}", "tables: [{KEY}]", "tables: [{path: /t, columns: {c: {KEY}}}]",
		"tables: [{path: /t, columns: {c: {function: {KEY}}}}]", "ray: {KEY}", "tables: [{path: /t, columns: {c: {ray: {KEY}}}}]"} {
		_, err := load(t, strings.Replace(place, "KEY", "zzzzzzzzzzzz: 1", 1))
		if err == nil {
			t.Fatalf("%s: an unknown key was accepted", place)
		}
		known := regexp.MustCompile(`use one of ([\w, ]+)`).FindStringSubmatch(err.Error())
		if known == nil {
			t.Fatalf("%s: no keys in %q", place, err)
		}
		for key := range strings.SplitSeq(known[1], ", ") {
			if !regexp.MustCompile(`(?m)^[ -]*` + key + `:`).MatchString(full) {
				t.Errorf("full.yaml lacks %s", key)
			}
		}
	}
}

func load(t *testing.T, text string) (*policy.Config, error) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return policy.Load(name)
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
