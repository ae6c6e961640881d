// Package judge lets tests run Python against real LanceDB and pylance, the
// reference implementations whose answers ours must equal.
package judge

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Version names a judge: one LanceDB release, with pylance and pyarrow beside it.
// Its pins are the file of the same name in scripts/requirements.
type Version string

// The judges. LanceDB42 is the main one. LanceDB40 is the last release that
// declares and refreshes computed columns, so it judges SQL values and signatures.
const (
	LanceDB42 Version = "lancedb42"
	LanceDB40 Version = "lancedb40"
	LanceDB38 Version = "lancedb38"
)

var interpreters = map[Version]func() (string, error){
	LanceDB42: sync.OnceValues(func() (string, error) { return install(LanceDB42) }),
	LanceDB40: sync.OnceValues(func() (string, error) { return install(LanceDB40) }),
	LanceDB38: sync.OnceValues(func() (string, error) { return install(LanceDB38) }),
}

// Run runs Python source with args as sys.argv[1:] and returns its standard
// output. It installs the judge if need be. A judge that cannot be installed,
// or a script that exits with an error, fails the test. Scripts share
// interpreters, so each must open its own connections and patch no module.
func Run(t testing.TB, version Version, source string, args ...string) string {
	t.Helper()
	return runWith(t, version, func(python string) (string, error) { return runScript(python, source, args) })
}

// RunAlone is Run in an interpreter of its own, for a script that forks.
func RunAlone(t testing.TB, version Version, source string, args ...string) string {
	t.Helper()
	return runWith(t, version, func(python string) (string, error) {
		return output(exec.Command(python, append([]string{"-X", "utf8", "-c", source}, args...)...))
	})
}

func runWith(t testing.TB, version Version, run func(python string) (string, error)) string {
	t.Helper()
	interpreter, known := interpreters[version]
	if !known {
		t.Fatalf("unknown judge %q", version)
	}
	python, err := interpreter()
	if err != nil {
		t.Fatalf("installing judge %s: %v", version, err)
	}
	stdout, err := run(python)
	if err != nil {
		t.Fatalf("judge %s: %v", version, err)
	}
	return stdout
}

func install(version Version) (interpreter string, err error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	stdout, err := output(exec.Command("python3", filepath.Join(root, "scripts", "make_venv.py"), string(version)))
	return strings.TrimSpace(stdout), err
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, stderr.Bytes())
	}
	return string(stdout), nil
}

// packageDir is read at start-up, before any test can change directory.
var packageDir, errPackageDir = os.Getwd()

func moduleRoot() (string, error) {
	if errPackageDir != nil {
		return "", errPackageDir
	}
	for dir := packageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod in " + packageDir + " or above it")
}
