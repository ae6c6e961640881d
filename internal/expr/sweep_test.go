package expr

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"lancekeeper/internal/arrays"
)

// oddValues are of every type that an expression can have, common or not.
var oddValues = strings.Split(`NULL;1;-1.5;'a';TRUE;id;u64;y;dec;s;ls;md5(s);bin;j;b;d;tsny;ts - ts2;INTERVAL '1 day';CAST(ts AS TIME);`+
	`li;ll;tags;vec;lst;st;[];[NULL];map(tags, tags);CAST(NULL AS INT);CAST(NULL AS STRING);arrow_cast(x, 'Float16');`+
	`arrow_cast(w, 'Dictionary(Int8, Utf8)');arrow_cast(n, 'Dictionary(Int8, Int32)');arrow_cast(d, 'Date64');`+
	`arrow_try_cast(bin, 'FixedSizeBinary(2)');arrow_cast(tags, 'LargeList(Dictionary(Int8, Utf8))');`+
	`arrow_cast(vec, 'FixedSizeList(4, Float16)');with_metadata(NULL, 'k', 'v');[with_metadata(NULL, 'k', 'v'), NULL][n]`, ";")

var operatorForms = strings.Split(`? + ?;? - ?;? / ?;? || ?;? & ?;? = ?;? < ?;? <=> ?;? AND ?;? LIKE ?;? ~ ?;? @> ?;-?;NOT ?;? IS NULL;`+
	`? IN (?, ?);? BETWEEN ? AND ?;?[?];?[?:?];[?, ?];? < ALL(?);CASE ? WHEN ? THEN ? END;CASE WHEN ? THEN ? ELSE ? END`, ";")

func TestAnyArgumentsAreRefusedOrComputed(t *testing.T) {
	const expressionsPerRound = 20
	input, rng := readInput(t, "testdata/input.arrow"), rand.New(rand.NewPCG(*randomSeed, 0))
	check := func(form string) {
		for strings.Contains(form, "?") {
			form = strings.Replace(form, "?", "("+oddValues[rng.IntN(len(oddValues))]+")", 1)
		}
		defer func() {
			if r := recover(); r != nil {
				t.Errorf("%s: %v", form, r)
			}
		}()
		if e, err := Bind("coalesce("+form+")", input.Schema()); err == nil {
			if values, _, err := e.Eval(input); err != nil || !arrays.SameType(values.DataType(), stored(e.Type())) {
				t.Errorf("%s: %v, or values that are not of %s", form, err, e.Type())
			}
		}
	}
	for range *randomCount / expressionsPerRound {
		for _, name := range slices.Sorted(maps.Keys(functions)) {
			f := functions[name]
			count := f.minArgs + rng.IntN(min(f.maxArgs-f.minArgs, 2)+1)
			check("`" + name + "`(" + strings.TrimSuffix(strings.Repeat("?, ", count), ", ") + ")")
		}
		for _, form := range slices.Repeat(operatorForms, 4) {
			check(form)
		}
	}
}
