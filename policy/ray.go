package policy

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"
)

// Ray is the cluster that takes large backlogs.
type Ray struct {
	// Address is that of its Jobs API.
	Address string
	// Binary and FunctionDir are paths on its nodes. Without them, the nodes get
	// a copy of this program, and start functions in the config's folder.
	Binary, FunctionDir string
	// StartTimeout is how long a job may wait for its first worker.
	StartTimeout time.Duration
	// ReplanEvery is how long a job may keep newer rows waiting.
	ReplanEvery time.Duration

	minRows int
}

// Placement is what a column asks of Ray.
type Placement struct {
	// MinRows is the smallest backlog that is sent to the cluster.
	MinRows int64
	// CPUs and GPUs are for each task.
	CPUs, GPUs float64
}

type placementSettings struct {
	minRows    *int
	cpus, gpus *float64
}

// Placement returns what a column asks of the cluster. The rules must have a Ray.
func (r Rules) Placement(column string) Placement {
	minRows, placement := r.Ray.minRows, Placement{CPUs: 1}
	for _, l := range r.layers {
		s := l.named[column].placement
		override(&minRows, s.minRows)
		override(&placement.CPUs, s.cpus)
		override(&placement.GPUs, s.gpus)
	}
	placement.MinRows = int64(minRows)
	return placement
}

func (d *decoder) ray(n ast.Node) *Ray {
	r, before := &Ray{minRows: 1_000_000, StartTimeout: 10 * time.Minute, ReplanEvery: 10 * time.Minute}, len(d.mistakes)
	hasAddress := false
	d.mapping(n, keys{
		"address": func(n ast.Node) {
			hasAddress = true
			value(d, &r.Address, parseRayAddress)(n)
		},
		"min_rows":      value(d, &r.minRows, parseMinRows),
		"binary":        value(d, &r.Binary, parseNodeProgram),
		"function_dir":  value(d, &r.FunctionDir, parseNodePath),
		"start_timeout": value(d, &r.StartTimeout, parsePositive),
		"replan_every":  value(d, &r.ReplanEvery, parsePositive),
	})
	if !hasAddress && len(d.mistakes) == before {
		d.mistake(n, errors.New("ray needs an address, such as http://127.0.0.1:8265"))
	}
	if r.Address == "" {
		return nil
	}
	return r
}

func (d *decoder) placement(n ast.Node, s *placementSettings) {
	d.mapping(n, keys{
		"min_rows": optional(d, &s.minRows, parseMinRows),
		"cpus":     optional(d, &s.cpus, parseQuantity(0.01)),
		"gpus":     optional(d, &s.gpus, parseQuantity(0)),
	})
}

// parseRayAddress reads an empty address as no cluster, so that a variable can turn Ray off.
func parseRayAddress(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case text == "":
	case strings.Contains(text, "@"):
		return "", errors.New("it would put a password in the logs; set RAY_AUTH_TOKEN instead")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(text, "?#"):
		return "", fmt.Errorf("%q is not the address of a Jobs API; use that of Ray's dashboard, such as http://127.0.0.1:8265", text)
	}
	return strings.TrimRight(text, "/"), nil
}

func parseMinRows(text string) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%q is not a number of rows; write it such as 1000000", text)
	}
	return n, nil
}

func parseNodePath(text string) (string, error) {
	if !path.IsAbs(text) {
		return "", fmt.Errorf("%q is a path on Ray's nodes, so it must be absolute", text)
	}
	return text, nil
}

func parseNodeProgram(text string) (string, error) {
	if strings.Contains(text, "/") {
		return parseNodePath(text)
	}
	return parseNonEmpty(text)
}

// parseQuantity follows Ray, which allows a fraction only below 1.
func parseQuantity(least float64) func(string) (float64, error) {
	const most = 1024
	return func(text string) (float64, error) {
		q, err := strconv.ParseFloat(text, 64)
		if isShare := q >= 0.01 && q < 1; err != nil || !isShare && (q != math.Trunc(q) || q < least || q > most) {
			return 0, fmt.Errorf("%q is neither a share such as 0.25 nor a whole number from %.0f to %d", text, math.Ceil(least), most)
		}
		return q, nil
	}
}
