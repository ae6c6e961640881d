package policy

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"lancekeeper/internal/computed"
	"lancekeeper/internal/lance/schema"
	"lancekeeper/internal/worker"
)

// Function is the `function` of a column: code, which only a config can give.
type Function struct {
	Worker  worker.Spec       `json:"worker"`
	Inputs  []string          `json:"inputs"`
	Type    string            `json:"type"`
	Version string            `json:"version"`
	Where   string            `json:"where,omitempty"`
	Adopt   computed.Adoption `json:"adopt,omitempty"`
	// Atomic is `rollout: atomic`.
	Atomic bool `json:"atomic,omitempty"`
	// PublishEvery is how long the function runs before its results so far are committed.
	PublishEvery time.Duration `json:"publish_every"`
}

// FunctionColumn is a column that the rules give a function.
type FunctionColumn struct {
	computed.Wanted
	Function *Function
	// Named means that the entry names this table exactly, so a missing input is an error.
	Named bool
}

// FunctionColumns returns the table's function columns, by name.
func (r Rules) FunctionColumns() (columns []FunctionColumn) {
	for _, name := range r.definedNames() {
		rules := r.Column(name)
		f := rules.function
		if f == nil {
			continue
		}
		wanted := computed.Wanted{
			Name: name, Inputs: f.Inputs, Version: f.Version, Where: f.Where,
			Keeps: rules.contract == keep, Adopt: f.Adopt, Atomic: f.Atomic, Type: f.Type, NewField: f.newField,
		}
		columns = append(columns, FunctionColumn{wanted, f, slices.Contains(r.columnsNamed, name)})
	}
	return columns
}

func (f *Function) newField(nextID *int32) (*schema.Field, error) {
	field, err := schema.ParseType(f.Type)
	if err != nil {
		return nil, err
	}
	return schema.FieldOf(field, nextID)
}

func (d *decoder) function(n ast.Node) *Function {
	f := &Function{Version: "1", PublishEvery: 30 * time.Second, Worker: worker.Spec{
		Dir: d.folder, BatchSize: 64, Concurrency: 1, Timeout: 5 * time.Minute, StartTimeout: 10 * time.Minute, Retries: 3,
	}}
	w, before := &f.Worker, len(d.mistakes)
	d.mapping(n, keys{
		"python":      value(d, &w.Python, parsePython),
		"interpreter": value(d, &w.Interpreter, parseNonEmpty),
		"command": func(n ast.Node) {
			if d.isScalar(n) {
				d.mistake(n, errors.New("command takes a list, such as [./embed, --fast]; no shell reads it"))
			}
			w.Command = d.list(n, func(text string) (string, error) { return text, nil })
		},
		"args":          func(n ast.Node) { w.Args = d.args(n) },
		"inputs":        func(n ast.Node) { f.Inputs = d.list(n, parseNonEmpty) },
		"type":          value(d, &f.Type, parseType),
		"version":       value(d, &f.Version, parseNonEmpty),
		"where":         value(d, &f.Where, func(text string) (string, error) { return strings.TrimSpace(text), nil }),
		"adopt":         value(d, &f.Adopt, oneOf(map[string]computed.Adoption{"trust": computed.Trust, "recompute": computed.Recompute})),
		"rollout":       value(d, &f.Atomic, oneOf(map[string]bool{"in_place": false, "atomic": true})),
		"batch_size":    value(d, &w.BatchSize, wholeNumber(1, 1<<16)),
		"concurrency":   value(d, &w.Concurrency, wholeNumber(1, 256)),
		"retries":       value(d, &w.Retries, wholeNumber(0, 1000)),
		"timeout":       value(d, &w.Timeout, parsePositive),
		"start_timeout": value(d, &w.StartTimeout, parsePositive),
		"publish_every": value(d, &f.PublishEvery, parsePositive),
		"rate_limit":    value(d, &w.Interval, parseRate),
	})
	if len(d.mistakes) == before {
		if err := f.complete(); err != nil {
			d.mistake(n, err)
		}
	}
	return f
}

func (f *Function) complete() error {
	w := &f.Worker
	switch {
	case (w.Python == "") == (len(w.Command) == 0):
		return errors.New("a function needs either python: file.py:name or command: [program, arguments]")
	case w.Python == "" && w.Interpreter != "":
		return errors.New("interpreter goes with python; make it the first item of command")
	case len(f.Inputs) == 0:
		return errors.New("a function needs inputs, such as [text]")
	case f.Type == "":
		return errors.New("a function needs the type of its result, such as string or fixed_size_list<float32, 384>")
	case w.Python != "":
		w.Python, w.Interpreter = inHome(w.Python), inHome(cmp.Or(w.Interpreter, defaultInterpreter()))
	default:
		w.Command[0] = inHome(w.Command[0])
	}
	return nil
}

// defaultInterpreter prefers the Python that called us, and then that of the virtual
// environment that holds this binary. No fingerprint or checkpoint depends on the choice.
func defaultInterpreter() string {
	if caller := os.Getenv("LANCEKEEPER_PYTHON"); caller != "" {
		return caller
	}
	binary, err := os.Executable()
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary) // pipx and uv link to it from elsewhere
	}
	if err == nil {
		bin := filepath.Dir(binary)
		if _, err := os.Stat(filepath.Join(bin, "..", "pyvenv.cfg")); err == nil {
			return filepath.Join(bin, "python")
		}
	}
	return "python3"
}

// inHome expands ~/. Other relative paths need nothing, as workers start in the config's folder.
func inHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}

func parseNonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

var pythonTarget = regexp.MustCompile(`^(.+\.py|[\pL_][\pL\d_.]*):[\pL_][\pL\d_.]*$`)

func parsePython(text string) (string, error) {
	if !pythonTarget.MatchString(text) {
		return "", fmt.Errorf("%q names no function; write file.py:name or module:name", text)
	}
	return text, nil
}

func parseType(text string) (string, error) {
	_, err := schema.ParseType(text)
	if err != nil && strings.Count(text, "<") > strings.Count(text, ">") {
		err = fmt.Errorf("%w; inside { }, quote a type that holds a comma", err)
	}
	return text, err
}

func wholeNumber(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

func parsePositive(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("it must be above 0")
	}
	return d, err
}

// parseRate turns calls in a period, such as 500/m, into the time between two.
func parseRate(text string) (time.Duration, error) {
	periods := map[string]time.Duration{
		"s": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
	}
	count, unit, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	calls, err := strconv.ParseUint(count, 10, 31)
	if period := periods[unit]; err == nil && calls > 0 && period > 0 {
		return period / time.Duration(calls), nil
	}
	return 0, fmt.Errorf("%q is not a rate; write calls for each s, m or h, such as 500/m", text)
}
