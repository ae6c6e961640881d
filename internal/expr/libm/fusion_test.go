//go:build long

package libm

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// This compiles Go's runtime for arm64, which takes too long for every run.
func TestOnlyExplicitMultiplyAddsAreFused(t *testing.T) {
	compile := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-S", ".")
	compile.Env = append(os.Environ(), "GOARCH=arm64")
	listing, err := compile.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, listing)
	}
	fused := regexp.MustCompile(`(\w+\.go):(\d+)[^\t]*\tFN?M(?:ADD|SUB)[DS]\t`).FindAllStringSubmatch(string(listing), -1)
	if len(fused) == 0 {
		t.Fatal("the listing lacks even the explicit ones")
	}
	for _, place := range fused {
		source, err := os.ReadFile(place[1])
		if err != nil {
			t.Fatal(err)
		}
		number, _ := strconv.Atoi(place[2])
		if line := strings.Split(string(source), "\n")[number-1]; !strings.Contains(line, "math.FMA(") {
			t.Errorf("%s:%d is fused: %s", place[1], number, strings.TrimSpace(line))
		}
	}
}
