package policy

import (
	"strings"
	"testing"
	"time"
)

func decodeRay(text string) (*Config, error) {
	d := &decoder{file: "c.yaml", folder: "/etc", lookupEnv: func(string) (string, bool) { return "", false }}
	return d.config([]byte(text))
}

func TestRaySettings(t *testing.T) {
	config, err := decodeRay(`
ray: {address: "http://head:8265/", min_rows: 5_000}
tables:
  - {path: /db, columns: {v: {ray: {cpus: 4, gpus: 1}}}}
  - {path: /db/t.lance, columns: {v: {ray: {gpus: 0.25, min_rows: 0}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	rules, _ := config.Rules("/db/t.lance")
	if want := (Ray{Address: "http://head:8265", StartTimeout: 10 * time.Minute, ReplanEvery: 10 * time.Minute, minRows: 5000}); *rules.Ray != want {
		t.Errorf("got %+v", rules.Ray)
	}
	if v, other := rules.Placement("v"), rules.Placement("other"); v != (Placement{0, 4, 0.25}) || other != (Placement{5000, 1, 0}) {
		t.Errorf("got %+v and %+v", v, other)
	}
	for _, text := range []string{"workers: 1", `ray: {address: "${RAY:-}"}`} {
		if config, err := decodeRay(text); err != nil || config.ray != nil {
			t.Errorf("%s: %+v, %v", text, config, err)
		}
	}
}

func TestRayMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"ray: {min_rows: 5}":                                    "ray needs an address",
		"ray: {address: 'ray://head:10001'}":                    "that of Ray's dashboard",
		"ray: {address: 'head:8265'}":                           "that of Ray's dashboard",
		"ray: {address: 'http://me:secret@head'}":               "RAY_AUTH_TOKEN",
		"ray: {address: 'http://head', min_rows: 1e6}":          "not a number of rows",
		"ray: {address: 'http://head', binary: ./lk}":           "must be absolute",
		"ray: {address: 'http://head', function_dir: code}":     "must be absolute",
		"tables: [{path: t, columns: {c: {ray: {gpus: 1.5}}}}]": "neither a share",
		"tables: [{path: t, columns: {c: {ray: {gpus: NaN}}}}]": "neither a share",
		"tables: [{path: t, columns: {c: {ray: {cpus: 0}}}}]":   "from 1 to",
		"tables: [{path: t, columns: {c: {ray: {gpu: 1}}}}]":    `did you mean "gpus"`,
	} {
		if _, err := decodeRay(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
