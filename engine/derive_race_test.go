package engine

import (
	"path/filepath"
	"testing"

	"lancekeeper/internal/store/storetest"
	"lancekeeper/policy"
)

// Each writer commits to the derived table just before our manifest, which deletes a row.
func TestAWriterGetsInFirstOnADerivedTable(t *testing.T) {
	for name, writer := range map[string]string{
		"cleanup takes our deletion file": `d.update_field_metadata({"x": {"note": "n"}}); d.cleanup_old_versions(datetime.timedelta(0), delete_unverified=True)`,
		"update moves the row":            `d.update({"x": "7"}, where="id < 3")`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			r := Request{Table: filepath.Join(filepath.Dir(f.path), "d.lance")}
			r.Rules.Derive = &policy.Derive{From: f.path, Key: []string{"id"}, Carry: []string{"x"}}
			const open = `import lance; d = lance.dataset(sys.argv[1] + "/d.lance"); `
			f.engine.CatchUp(t.Context(), r)
			f.lancedb(`t.delete("id = 1")`)
			f.before(storetest.Put, "_versions", func() { f.lancedb(open + writer) })
			if got := f.engine.CatchUp(t.Context(), r); got.State != Current || got.Conflicts != 1 {
				t.Errorf("%+v", got)
			}
			if got := f.lancedb(open + `print(d.to_table().sort_by("id")["x"].to_pylist())`); got != "[2, 3, 4]" {
				t.Errorf("LanceDB reads %s", got)
			}
		})
	}
}
