// Package fuzzing holds what the fuzz targets share.
package fuzzing

import (
	"flag"
	"runtime/metrics"
	"testing"
	"time"
)

// What a decoder may allocate in all: room for its fixed buffers, and more for
// each byte of input than any of them needs.
const (
	fixedBytes   = 32 << 20
	bytesPerByte = 4 << 10
)

// hangTimeout is far above any decoder's time on a slow, busy machine.
const hangTimeout = 20 * time.Second

// InProportion runs decode, and fails if it hangs or allocates out of proportion
// to an input of that many bytes. Nothing else may be allocating meanwhile.
func InProportion(t testing.TB, inputBytes int, decode func()) {
	t.Helper()
	hang := time.AfterFunc(hangTimeout, func() { panic(t.Name() + " hangs") })
	defer hang.Stop()
	before := allocated()
	decode()
	if used := allocated() - before; used > fixedBytes+bytesPerByte*uint64(inputBytes) {
		t.Fatalf("allocated %d bytes for an input of %d", used, inputBytes)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// NeedsSeeds is false in a fuzzer's worker process, which is handed its inputs.
func NeedsSeeds() bool {
	worker := flag.Lookup("test.fuzzworker")
	return worker == nil || worker.Value.String() != "true"
}
