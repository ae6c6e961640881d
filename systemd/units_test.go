package systemd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	daemon  = "lancekeeper.service"
	catchUp = "lancekeeper-catch-up.service"
	timer   = "lancekeeper-catch-up.timer"
)

func TestUnitsVerify(t *testing.T) {
	// verify insists that the program exists, so this one stands in for it.
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	dropIn := regexp.MustCompile(`(?m)^#(\w+=)`).ReplaceAllString(read(t, "service.conf"), "$1")
	args := []string{"verify", "--man=no"}
	for _, unit := range []string{daemon, catchUp, timer} {
		path := filepath.Join(dir, unit)
		write(t, path, strings.ReplaceAll(read(t, unit), "=lancekeeper ", "="+program+" "))
		if unit != timer {
			write(t, path+".d/service.conf", dropIn)
		}
		args = append(args, path)
	}
	// A misspelt key is only a warning, with exit code 0.
	if said := analyze(t, args...); strings.Contains(said, "lancekeeper") {
		t.Error(said)
	}
}

func TestExposureIsLow(t *testing.T) {
	for _, unit := range []string{daemon, catchUp} {
		said := analyze(t, "security", "--offline=true", "--threshold=25", "./"+unit)
		score := regexp.MustCompile(`Overall exposure level.*`).FindString(said)
		if score == "" {
			t.Errorf("%s got no score:\n%s", unit, said)
		}
		t.Log(score)
	}
}

func TestServicesShareOneSandbox(t *testing.T) {
	sandbox := regexp.MustCompile(`(?s)\nUser=.*\nSystemCallFilter=[^\n]*`)
	a, b := sandbox.FindString(read(t, daemon)), sandbox.FindString(read(t, catchUp))
	if a == "" || a != b {
		t.Errorf("%s has:%s\n\n%s has:%s", daemon, a, catchUp, b)
	}
}

// By default, systemd stops a whole service when the kernel kills any of its processes.
func TestServicesOutliveAWorkerThatRunsOutOfMemory(t *testing.T) {
	for _, unit := range []string{daemon, catchUp} {
		if !regexp.MustCompile(`(?m)^\[Service\]\n([^[].*\n)*OOMPolicy=continue$`).MatchString(read(t, unit)) {
			t.Errorf("%s lacks OOMPolicy=continue", unit)
		}
	}
}

func analyze(t *testing.T, args ...string) string {
	t.Helper()
	said, err := exec.CommandContext(t.Context(), "systemd-analyze", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("systemd-analyze (see `make system-tools`): %v\n%s", err, said)
	}
	return string(said)
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
