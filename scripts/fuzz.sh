#!/bin/sh
# Usage: scripts/fuzz.sh TIME PATTERN [go test flags]
# Runs each fuzz target whose name matches, as `go test` takes only one at a time.
set -eu
cd "$(dirname "$0")/.."
time=$1 pattern=$2
shift 2

failed=
for file in $(grep -rl --include='*_test.go' --exclude-dir='.?*' '^func Fuzz' . | sort); do
	for target in $(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' "$file" | grep -E "$pattern"); do
		echo "== ${file%/*} $target"
		go test "${file%/*}" -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 100x "$@" || failed="$failed $target"
	done
done
[ -z "$failed" ] || { echo "Failed:$failed" >&2; exit 1; }
