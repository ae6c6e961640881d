package engine

import (
	"encoding/binary"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lancekeeper/internal/fuzzing"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

// FuzzPassOverManifest runs whole passes over a real table with a computed column
// and a zone map, whose newest manifest is the input.
func FuzzPassOverManifest(f *testing.F) {
	table := storetest.Capture("../seed/testdata/computed-stale-seed-lance11.lance")
	var manifests []string // the newest first
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if strings.HasSuffix(name, ".manifest") {
			manifests = append(manifests, name)
		}
	}
	// The message comes apart from its length and offset, so that it can grow.
	le := binary.LittleEndian
	for i, name := range manifests {
		data := []byte(table[name])
		at := le.Uint64(data[len(data)-16:])
		f.Add(uint8(i), data[:at], data[at+4:len(data)-16])
	}
	path := filepath.Join(f.TempDir(), "t.lance")
	f.Fuzz(func(t *testing.T, which uint8, sections, message []byte) {
		image, newest := maps.Clone(table), int(which)%len(manifests)
		for _, later := range manifests[:newest] {
			delete(image, later)
		}
		data := append(le.AppendUint32(slices.Clone(sections), uint32(len(message))), message...)
		image[manifests[newest]] = string(le.AppendUint64(data, uint64(len(sections)))) + "\x00\x00\x02\x00LANC"
		if err := image.Restore(path); err != nil {
			t.Fatal(err)
		}
		passes := []func(*Engine) Report{func(e *Engine) Report { return e.DryRun(t.Context(), Request{Table: path}) }}
		if head, err := lance.NewTable(store.NewLocal(path)).Head(t.Context()); err == nil && !slices.ContainsFunc(head.Fragments(), isBeyondFuzzing) {
			passes = append(passes, func(e *Engine) Report { return e.CatchUp(t.Context(), Request{Table: path}) })
		}
		for _, pass := range passes {
			fuzzing.InProportion(t, len(data), func() {
				if r := pass(hook(New(Options{Workers: 1}), noHook, noSync)); strings.Contains(r.Reason, "a bug in lancekeeper") {
					t.Fatal(r.Reason)
				}
			})
		}
	})
}

// isBeyondFuzzing is true of a fragment that is much honest work, as it may have
// billions of null rows and no file, or whose files lie elsewhere on this machine.
func isBeyondFuzzing(f *pb.Fragment) bool {
	return f.GetPhysicalRows() > 10_000 || f.GetDeletionFile() != nil && f.GetDeletionFile().BaseId != nil ||
		slices.ContainsFunc(f.GetFiles(), func(file *pb.DataFile) bool { return file.BaseId != nil })
}
