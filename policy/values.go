package policy

import (
	"fmt"
	"maps"
	"math"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		chosen, ok := choices[strings.ToLower(text)]
		if !ok {
			return chosen, fmt.Errorf("%q is not a choice; %s", text, suggest(text, slices.Sorted(maps.Keys(choices))))
		}
		return chosen, nil
	}
}

// suggest names the closest candidate, or else all of them.
func suggest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, least := "", max(2, len(word)/3)+1
	for _, candidate := range candidates {
		if d := editDistance(word, candidate); d < least {
			best, least = candidate, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(candidates, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration; write it with a unit, such as 100ms, 2s or 1m30s", text)
	}
	return d, nil
}

func parsePoll(text string) (time.Duration, error) {
	const least = 10 * time.Millisecond
	d, err := parseDuration(text)
	if err == nil && d < least {
		err = fmt.Errorf("%s is too short; use at least %s", text, least)
	}
	return d, err
}

func parseWorkers(text string) (int, error) {
	const most = 1024
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%q is not a count; use a whole number from 1 to %d, or leave the key out for one a core", text, most)
	}
	return n, nil
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?(b?)$`)

// parseMemory reads a bare letter as systemd does: 512M is 512MiB.
func parseMemory(text string) (int64, error) {
	const least = 32 << 20
	m := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size; write it such as 512MiB or 2GB", text)
	}
	size, _ := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		base := 1024.0
		if m[3] == "" && m[4] != "" {
			base = 1000
		}
		size *= math.Pow(base, float64(strings.Index("kmgt", m[2])+1))
	}
	if size < least || size > 1<<50 {
		return 0, fmt.Errorf("%q is out of range; use at least 32MiB, with its unit", text)
	}
	return int64(size), nil
}

func parseZone(text string) (*time.Location, error) {
	zone, err := time.LoadLocation(text)
	if err != nil || text == "" {
		return nil, fmt.Errorf("%q is not a time zone; use a name such as Europe/Berlin or UTC", text)
	}
	return zone, nil
}

// ParseListen completes a listening address: a port alone means loopback.
func ParseListen(text string) (string, error) {
	address := text
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is not an address; write a port such as 9464, or host:port", text)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

func hasGlob(text string) bool { return strings.ContainsAny(text, "*?[") }

func checkGlob(text string) error {
	if strings.Contains(text, "**") {
		return fmt.Errorf("%q: ** is not supported; write a * for each level", text)
	}
	if _, err := path.Match(text, ""); err != nil {
		return fmt.Errorf(`%q is not a valid pattern; close the [ or write it as \[`, text)
	}
	return nil
}
