package store_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

func TestLocal(t *testing.T) {
	storetest.Suite(t, func(t *testing.T) store.Store { return store.NewLocal(t.TempDir()) })
}

func TestLocalLeavesADroppedRootDropped(t *testing.T) {
	root := filepath.Join(t.TempDir(), "gone.lance")
	if err := store.WriteAll(t.Context(), store.NewLocal(root), "data/x", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("write: %v", err)
	}
	if _, err := os.Stat(root); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the root is back: %v", err)
	}
}

func TestLocalMakesNoFolderInATableThatIsBeingDropped(t *testing.T) {
	root := t.TempDir()
	s := store.NewLocal(root)
	if err := s.PutIfAbsent(t.Context(), "_versions/1.manifest", nil); err != nil {
		t.Fatal(err)
	}
	if _, err := s.List(t.Context(), "_versions"); err != nil {
		t.Fatal(err)
	}
	if err := store.WriteAll(t.Context(), s, "data/x", nil); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.RemoveAll(root+"/data"), os.RemoveAll(root+"/_versions")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"data/y", "_indices/a/y", "_transactions/y", "_versions/2.manifest"} {
		if err := s.PutIfAbsent(t.Context(), name, nil); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := os.Remove(root); err != nil {
		t.Error(err)
	}
}

func TestLocalFoldersTakeTheRootsMode(t *testing.T) {
	root := t.TempDir()
	if err := os.Chmod(root, 0o775); err != nil {
		t.Fatal(err)
	}
	if err := store.WriteAll(t.Context(), store.NewLocal(root), "_computed/x", nil); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(root, "_computed")); err != nil || info.Mode().Perm() != 0o775 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestALargeFileIsNotKeptIfOnlyAnEarlySyncFails(t *testing.T) {
	s, lost, syncs := store.NewLocal(t.TempDir()), errors.New("lost write"), 0
	s.Sync = func(*os.File) error {
		if syncs++; syncs == 1 {
			return lost
		}
		return nil
	}
	if err := store.WriteAll(t.Context(), s, "data/x", make([]byte, 17<<20)); !errors.Is(err, lost) || syncs != 2 {
		t.Errorf("after %d syncs: %v", syncs, err)
	}
	if there, err := store.Exists(t.Context(), s, "data/x"); there || err != nil {
		t.Errorf("the file is there: %t, %v", there, err)
	}
}

func TestResolve(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	for location, want := range map[string]string{
		"db/":                 "/base/db",
		"../db/./t.lance":     "/db/t.lance",
		"~/db":                "/home/u/db",
		"file:///my%20db/":    "/my db",
		"s3://bucket/prefix/": "s3://bucket/prefix",
	} {
		if got, err := store.Resolve(location, "/base"); err != nil || got != want {
			t.Errorf("Resolve(%q) = %q, %v; want %q", location, got, err, want)
		}
	}
}

func TestAtRefusesAnExternalManifestStore(t *testing.T) {
	_, err := store.At("s3+ddb://bucket/t.lance?ddbTableName=x")
	if !errors.Is(err, store.ErrScheme) || !strings.Contains(err.Error(), "s3+ddb") {
		t.Errorf("got %v", err)
	}
}
