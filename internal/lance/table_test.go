package lance

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"lancekeeper/internal/lance/pb"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

func snapshotOf(version uint64, fragments ...*pb.Fragment) *Snapshot {
	m := &pb.Manifest{Version: version, Fragments: fragments}
	return must(decodeSnapshot(must(encodeManifest(m, nil, nil)), descending, version, nil))
}

func TestVersionsShareOnlyUnchangedFragments(t *testing.T) {
	earlier := snapshotOf(1, &pb.Fragment{Id: 0}, &pb.Fragment{Id: 1}, &pb.Fragment{Id: 2}, &pb.Fragment{Id: 3}, &pb.Fragment{Id: 4}, &pb.Fragment{Id: 5})
	want := snapshotOf(2, &pb.Fragment{Id: 0}, &pb.Fragment{Id: 1, PhysicalRows: 1}, &pb.Fragment{Id: 2}, &pb.Fragment{Id: 4}, &pb.Fragment{Id: 5}, &pb.Fragment{Id: 6})
	got := must(decodeSnapshot(want.encoded, descending, 2, earlier))
	var shared []uint64
	for _, f := range got.Fragments() {
		if f == earlier.Fragment(f.GetId()) {
			shared = append(shared, f.GetId())
		}
	}
	if !proto.Equal(got.manifest, want.manifest) || !slices.Equal(shared, []uint64{0, 2, 5}) {
		t.Errorf("decoded %v, sharing %v", got.manifest, shared)
	}
}

func TestAPlanListsALongHistoryOnlyIfTheHintMayBeWrong(t *testing.T) {
	const last = longHistory
	for name, c := range map[string]struct {
		added, hinted uint64
		removed, made string
		listings      int
	}{
		"idle":           {added: last, hinted: last},
		"a commit":       {added: last + 1, hinted: last + 1},
		"a stale hint":   {added: last + 1, hinted: last, listings: 1},
		"an early hint":  {added: last, hinted: last + 5, listings: 1},
		"no hint":        {added: last + 1, removed: hintPath, listings: 1},
		"a cleanup":      {added: last + 2, hinted: last, removed: descending.manifestPath(1), listings: 1},
		"a tag, and gap": {added: last + 2, hinted: last, made: "_refs/tags/a.json", listings: 1},
	} {
		t.Run(name, func(t *testing.T) {
			root, listings := t.TempDir(), 0
			write := func(name string, data []byte) {
				_ = os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700)
				must(0, os.WriteFile(filepath.Join(root, name), data, 0o600))
			}
			for v := range uint64(last) {
				write(descending.manifestPath(v+1), snapshotOf(v+1).encoded)
			}
			earlier := NewTable(store.NewLocal(root))
			must(earlier.HeadToPlan(t.Context()))
			write(descending.manifestPath(c.added), snapshotOf(c.added).encoded)
			write(hintPath, []byte(`{"version":`+strconv.FormatUint(c.hinted, 10)+`}`))
			if c.made != "" {
				write(c.made, nil)
			} else if c.removed != "" {
				must(0, os.Remove(filepath.Join(root, c.removed)))
			}
			table := NewTable(storetest.Hooked{Store: earlier.Store, Around: func(op storetest.Op, name string, call func() error) error {
				if op == storetest.List && name == VersionsDir {
					listings++
				}
				return call()
			}})
			table.Resume(earlier)
			if head := must(table.HeadToPlan(t.Context())); head.Version() != c.added || listings != c.listings {
				t.Errorf("got version %d after %d listings", head.Version(), listings)
			}
		})
	}
}
