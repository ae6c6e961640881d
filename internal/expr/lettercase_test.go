package expr

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"flag"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/kernel"
	"lancekeeper/internal/judge"
)

// The planes above the first two have no letter with a case.
var lastCharacter = flag.Int("characters", 0x1ffff, "last code point whose case is changed")

const caseDigests = `
import hashlib, sys, lancedb
text = " ".join(chr(c) for c in range(int(sys.argv[1]) + 1) if not 0xD800 <= c < 0xE000) + " "
table = lancedb.connect("memory://").create_table("t", [{"s": text}])
for name in ("lower", "upper"):
    table.add_columns(computed={name: name + "(s)"})
    table.refresh_column(name)
    print(hashlib.sha256(table.to_arrow()[name][0].as_py().encode()).hexdigest())
`

func TestEveryCharacterChangesCaseAsInLanceDB(t *testing.T) {
	var text []rune
	for r := range rune(*lastCharacter + 1) {
		if utf8.ValidRune(r) {
			text = append(text, r, ' ')
		}
	}
	rows, err := json.Marshal([]map[string]string{{"s": string(text)}})
	if err != nil {
		t.Fatal(err)
	}
	batch := batchOf(t, string(rows), arrow.Field{Name: "s", Type: typeText})
	want := strings.Fields(judge.Run(t, judge.LanceDB40, caseDigests, strconv.Itoa(*lastCharacter)))
	for i, call := range []string{"lower(s)", "upper(s)"} {
		got, _, err := mustBind(t, call, batch.Schema()).Eval(batch)
		if err != nil {
			t.Fatal(err)
		}
		if sum := sha256.Sum256([]byte(kernel.Read[string](got)(0))); hex.EncodeToString(sum[:]) != want[i] {
			t.Errorf("%s differs from LanceDB's", call)
		}
	}
}
