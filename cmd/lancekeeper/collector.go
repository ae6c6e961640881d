package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// tuneCollector keeps the heap within the budget, unless the environment configures the collector.
func tuneCollector(budget int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(budget)
	}
}

// delayFirstCollection lets a young process's heap reach 24 MB, not 4, before the
// collector runs. Its early cycles take a sixth of a short pass.
func delayFirstCollection() {
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(600)
		runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual) // after the first cycle
	}
}
