package policy

import (
	"strings"
	"testing"
	"time"
)

func TestATablesFunctionReplacesItsFolders(t *testing.T) {
	c := mustParse(t, `
tables:
  - path: /db
    columns:
      a: {function: {python: "m:f", inputs: x, type: int8, batch_size: 1}}
      b: {function: {command: [p, -v], inputs: [x, y], type: "vector<float16, 2>", version: 1.10, rate_limit: 120 / min}}
  - path: /db/t.lance
    on_input_change: keep
    columns:
      a: {function: {python: dir/m.py:f, inputs: x, type: int8}}
`)
	rules, _ := c.Rules("/db/t.lance")
	columns := rules.FunctionColumns()
	a, b := columns[0], columns[1]
	if w := a.Function.Worker; !a.Named || !a.Keeps || a.Version != "1" || w.BatchSize != 64 || w.Interpreter != "python3" || w.Dir != "/etc/lk" {
		t.Errorf("a: %+v, %+v", a, a.Function)
	}
	if b.Named || b.Version != "1.10" || b.Function.Worker.Interval != 500*time.Millisecond {
		t.Errorf("b: %+v, %+v", b, b.Function)
	}
}

func TestArgsKeepTheirTypes(t *testing.T) {
	c := mustParse(t, `
tables:
  - path: /t
    columns:
      c:
        function:
          python: m:f
          inputs: x
          type: int8
          args:
            size: 256
            rates: [1.0, 1e-5, -3, 18446744073709551616]
            more: {on: true, none: null, id: "7", empty: []}
            key: ${NO_SUCH_VARIABLE:-k}$$
            prefix: "query: "
            prompt: |
              say
`)
	rules, _ := c.Rules("/t")
	const want = `{"key":"k$","more":{"empty":[],"id":"7","none":null,"on":true},"prefix":"query: ","prompt":"say\n",` +
		`"rates":[1.0,1e-5,-3,18446744073709551616],"size":256}`
	if got := rules.FunctionColumns()[0].Function.Worker.Args; got != want {
		t.Errorf("got %s", got)
	}
}

func TestMistakesInAFunction(t *testing.T) {
	const rest = ", inputs: [x], type: int8"
	for settings, want := range map[string]string{
		"":                                        "needs either python",
		"python: m.py:f, command: [p]" + rest:     "needs either python",
		"python: m.py" + rest:                     "names no function",
		"command: p --fast" + rest:                "takes a list",
		"command: [p], interpreter: py" + rest:    "goes with python",
		"command: [p], type: int8":                "needs inputs",
		"command: [p], inputs: [x]":               "needs the type",
		"command: [p], inputs: [x], type: vec":    "expected a type",
		"command: [p], type: vector<float32, 3>":  "quote a type",
		"command: [p], batch_size: 0" + rest:      "from 1 to",
		"command: [p], timeout: 0s" + rest:        "above 0",
		"command: [p], rate_limit: 5" + rest:      "not a rate",
		"command: [p], args: [a]" + rest:          "key: value",
		"command: [p], args: {a: 010}" + rest:     "as in JSON",
		"command: [p], args: {a: .inf}" + rest:    "as in JSON",
		"command: [p], args: &a {a: *a}" + rest:   "contains itself",
		"command: [p], adopt: true" + rest:        `did you mean "trust"`,
		`command: [p], version: ""` + rest:        "empty",
		"command: [p], input: [x], type: float32": `did you mean "inputs"`,
	} {
		_, err := parseText("tables: [{path: /t, columns: {c: {function: {" + settings + "}}}}]")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "c.yaml:1: ") {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
	if _, err := parseText("tables: [{path: /t, columns: {c: {function: }}}]"); err == nil {
		t.Error("a function without settings was accepted")
	}
}
