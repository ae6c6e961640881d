package store_test

import (
	"errors"
	"os"
	"testing"

	"lancekeeper/internal/store"
)

func TestS3OneMachineAtATimeClaimsATable(t *testing.T) {
	server, s := newS3(t)
	dir, release, err := s.ObjectStore().ClaimScratch(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := s.ObjectStore().ClaimScratch(t.Context(), t.TempDir()); !errors.Is(err, store.ErrClaimed) {
		t.Errorf("a second claim gave %v", err)
	}
	if abandoned(t, s); len(server.Objects("t/_lancekeeper/")) != 1 {
		t.Error("a sweep has removed a live lease")
	}
	release()
	if _, err := os.Stat(dir); err == nil || len(server.Objects("t/_lancekeeper/")) != 0 {
		t.Error("the folder or the lease is left")
	}
	if _, release, err = s.ObjectStore().ClaimScratch(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	release()
}
