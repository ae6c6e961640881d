#!/bin/sh
# Usage: scripts/fuzz.sh TIME PATTERN [flags such as -test.parallel=1]
# Runs each fuzz target whose name matches. A failing input is saved in its
# package's testdata/fuzz, where `go test` runs it from then on.
set -eu
cd "$(dirname "$0")/.."
time=$1 pattern=$2
shift 2
work=$PWD/.cache/fuzz
# Some targets write each input to a file.
[ ! -w /dev/shm ] || export TMPDIR="${TMPDIR:-/dev/shm}"

# `go test -fuzz` would instrument all of Arrow too, which takes minutes to build
# and slows every run down.
instrument=
for packages in lancekeeper/... github.com/RoaringBitmap/... github.com/goccy/go-yaml/... github.com/apache/arrow-go/v18/arrow/ipc; do
	instrument="$instrument -gcflags=$packages=-d=libfuzzer"
done

mkdir -p "$work"
failed=
for dir in $(grep -rl --include='*_test.go' --exclude-dir='.?*' '^func Fuzz' . | sed 's|/[^/]*$||' | sort -u); do
	targets=$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' "$dir"/*_test.go | grep -E "$pattern") || continue
	# shellcheck disable=SC2086 # a list of words
	GOTMPDIR="$work" go test -c -vet=off $instrument -o "$work/$dir/test" "$dir"
	for target in $targets; do
		echo "== $dir $target"
		(cd "$dir" && "$work/$dir/test" -test.run='^$' -test.fuzz="^$target\$" -test.fuzztime="$time" \
			-test.fuzzminimizetime=100x -test.fuzzcachedir="$work/$dir" "$@") || failed="$failed $target"
	done
done
[ -z "$failed" ] || { echo "Failed:$failed" >&2; exit 1; }
