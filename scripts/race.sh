#!/bin/sh
# Usage: scripts/race.sh [flags of go test]
# Runs the tests of concurrent code under the race detector, which needs a C
# compiler and a build of its own. Most of the time goes into that build.
set -eu
cd "$(dirname "$0")/.."

# Optimising takes longer than these tests do. Libraries are not instrumented, but
# without inlining and intrinsics their locks and atomics stay calls into sync,
# where the detector sees them.
quick='-N -l -dwarf=false'
library="$quick -race=false -d=ssa/intrinsics/off"

# Arrow's Parquet reader brings gRPC, Thrift and the compute kernels with it.
overlay=$(mktemp)
trap 'rm -f "$overlay"' EXIT
echo '{"Replace": {"internal/source/parquet.go": "internal/source/testdata/no_parquet.go",
	"internal/source/parquetfooter.go": "", "internal/source/parquetcodecs.go": ""}}' >"$overlay"

# Or each worker process that a test starts takes a second to exit.
export GORACE="atexit_sleep_ms=0 ${GORACE:-}"

# The fault sweeps use one worker, and would take minutes.
CGO_ENABLED=1 GOGC=400 go test -race -vet=off -overlay "$overlay" -gcflags="all=$quick" \
	-gcflags="github.com/...=$library" -gcflags="google.golang.org/...=$library" \
	-skip '^TestFaultsAtEvery|^Fuzz' "$@" ./daemon ./engine/... ./watcher ./internal/worker
