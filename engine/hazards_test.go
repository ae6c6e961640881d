package engine

import (
	"sync/atomic"
	"testing"

	"lancekeeper/internal/store"
)

func TestAFillBesideImagesReadsOnlyItsInput(t *testing.T) {
	f := newFixture(t)
	f.lancedb(`
t = db.create_table("t", rows(1, 2, 3, 4).append_column("image", [[os.urandom(4 << 20) for _ in range(4)]]), mode="overwrite")
t.add_columns(computed={"a": "x * 2", "b": "coalesce(a, 0) + 1"})`)
	var read atomic.Int64
	f.engine.open = func(location string) (store.Store, error) { return countingStore{store.NewLocal(location), &read}, nil }

	f.catchUp(Current)

	if read.Load() > 64<<10 {
		t.Errorf("read %d bytes", read.Load())
	}
	f.lancedb(`
import lance
images, ours = lance.dataset(sys.argv[1] + "/t.lance").get_fragments()[0].data_files()
assert images.file_size_bytes > 16 << 20 and ours.file_size_bytes < 4 << 10 and len(ours.fields) == 2`)
	f.wantSettled("[2, 4, 6, 8]", "[3, 5, 7, 9]")
}
