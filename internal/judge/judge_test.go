package judge_test

import (
	"testing"

	"lancekeeper/internal/judge"
)

func TestEachJudgeIsTheReleaseItNames(t *testing.T) {
	const source = `
import sys
from importlib.metadata import version
print(*(version(name) for name in sys.argv[1:]))
`
	for version, want := range map[judge.Version]string{
		judge.LanceDB42: "0.42.1 15.0.0\n",
		judge.LanceDB40: "0.40.0 14.0.3\n",
		judge.LanceDB38: "0.38.0 14.0.3\n",
	} {
		if got := judge.Run(t, version, source, "lancedb", "pylance"); got != want {
			t.Errorf("%s has %q, want %q", version, got, want)
		}
	}
}
