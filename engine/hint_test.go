package engine

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/store"
	"lancekeeper/internal/store/storetest"
)

// Each rival acts after our manifest has landed, and just before our hint.
func TestARaceLeavesNoStaleHint(t *testing.T) {
	for name, rival := range map[string]func(f *fixture){
		"LanceDB commits": func(f *fixture) { f.lancedb(`t.add(rows(5)); t.add(rows(6))`) },
		"another lancekeeper commits": func(f *fixture) {
			commitMetadata(f.t, store.NewLocal(f.path))
			commitMetadata(f.t, store.NewLocal(f.path))
		},
		"another lancekeeper commits, and is killed before its hint": func(f *fixture) {
			killed := storetest.Hooked{Store: store.NewLocal(f.path), Around: func(op storetest.Op, _ string, call func() error) error {
				if op == storetest.Hint {
					return nil
				}
				return call()
			}}
			commitMetadata(f.t, killed)
			commitMetadata(f.t, killed)
		},
		"a slow writer leaves the hint of an earlier commit": func(f *fixture) {
			if err := os.WriteFile(filepath.Join(f.path, hintFile), []byte(`{"version":2}`), 0o600); err != nil {
				f.t.Error(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.before(storetest.Hint, "_versions", func() { rival(f) })
			s, _ := f.engine.open(f.path)
			commitMetadata(t, s)
			if hint, err := os.ReadFile(filepath.Join(f.path, hintFile)); err == nil {
				if want := `{"version":` + f.lancedb("print(t.version)") + "}"; string(hint) != want {
					t.Errorf("the hint is %s, want %s or none", hint, want)
				}
			}
		})
	}
}

func commitMetadata(t *testing.T, s store.Store) {
	_, err := lance.NewTable(s).Update(t.Context(), func(head *lance.Snapshot) (lance.Change, error) {
		return lance.SetFieldMetadata{0: {"after": strconv.FormatUint(head.Version(), 10)}}, nil
	})
	if err != nil {
		t.Error(err)
	}
}
