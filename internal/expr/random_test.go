package expr

import (
	"encoding/json"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"lancekeeper/internal/judge"
)

var (
	randomSeed  = flag.Uint64("seed", 1, "seed of the random expressions")
	randomCount = flag.Int("expressions", 150, "number of random expressions")
)

// grammar gives the forms of a number (#N), a text (#S) and a boolean (#B):
// first the leaves, then the rest, each separated by semicolons.
var grammar = map[string][2]string{
	"#N": {
		"i8;u8;i16;u32;i32;i64;u64;n;m;p;z;x;y;f32;f64;dec;dec2;st.a;0;1;2;-3;0.0;1.5;100",
		"#N + #N;#N - #N;#N * #N;(#N / #N);(#N % #N);-(#N);abs(#N);round(#N, 1);floor(#N);sqrt(#N);length(#S);" +
			"strpos(#S, #S);coalesce(#N, #N);nvl(#N, #N);nullif(#N, #N);least(#N, #N);TRY_CAST(#N AS INT);(#N >> #N);" +
			"CAST(#N AS FLOAT);TRY_CAST(#N AS DECIMAL(9,1));TRY_CAST(#S AS DOUBLE);coalesce(CASE WHEN #B THEN #N ELSE #N END)",
	},
	"#S": {
		`s;ls;w;snum;sflt;sbad;url;st.name;'';'a';'l';'%a_%';'é ';'%\a%'`,
		"#S || #S;lower(#S);upper(#S);concat(#S, #N);concat(#S, #S);concat_ws(#S, #S, #S);btrim(#S, #S);reverse(#S);" +
			"replace(#S, #S, #S);split_part(#S, #S, -2);split_part(#S, #S, 2);lpad(#S, n, #S);rpad(#S, 7, #S);CAST(#N AS STRING);" +
			"right(#S, n)::string;lower(substr(#S, n, p))::string;coalesce(#S, #S);coalesce(CASE #N WHEN #N THEN #S END)",
	},
	"#B": {
		"b;b2;TRUE;n IN (1, 2);n NOT IN (2, 3);n IN (3, 4);x = 0",
		"#N = #N;#N < #N;#N >= #N;#S < #S;#B AND #B;(#B OR #B);NOT (#B);(#N) IS NULL;(#B) IS NOT TRUE;#N IN (#N, #N);" +
			"#N NOT BETWEEN #N AND #N;#S LIKE #S;#S ILIKE #S;starts_with(#S, #S);coalesce((#N IS DISTINCT FROM #N))",
	},
}

var hole = regexp.MustCompile(`#[NSB]`)

func generate(rng *rand.Rand, kind string, depth int) string {
	forms := strings.Split(grammar[kind][min(depth, 1)], ";")
	return hole.ReplaceAllStringFunc(forms[rng.IntN(len(forms))], func(kind string) string {
		return generate(rng, kind, rng.IntN(depth))
	})
}

func TestRandomExpressionsAgainstLanceDB(t *testing.T) {
	input, rng := readBatch(t, "testdata/input.arrow"), rand.New(rand.NewPCG(*randomSeed, 0))
	var texts []string
	for len(texts) < *randomCount {
		text := generate(rng, []string{"#N", "#S", "#B"}[rng.IntN(3)], 3)
		if _, err := Bind(text, input.Schema()); !errors.Is(err, ErrUnsupported) {
			texts = append(texts, text)
		}
	}
	dir := t.TempDir()
	list, _ := json.Marshal(texts)
	if err := os.WriteFile(filepath.Join(dir, "texts.json"), list, 0o600); err != nil {
		t.Fatal(err)
	}
	inputPath, _ := filepath.Abs("testdata/input.arrow")
	var cases []corpusCase
	verdicts := judge.Run(t, judge.LanceDB40, string(readFile(t, "testdata/judge.py")), inputPath, filepath.Join(dir, "texts.json"), dir)
	if err := json.Unmarshal([]byte(verdicts), &cases); err != nil {
		t.Fatal(err)
	}
	expected := readBatch(t, filepath.Join(dir, "expected.arrow"))
	if filled := int(expected.NumCols()); filled < len(cases)/2 {
		t.Fatalf("LanceDB filled only %d of %d expressions", filled, len(cases))
	}
	for _, c := range cases {
		e, err := Bind(c.SQL, input.Schema())
		if (err != nil) != (c.Status == "declare_error") {
			t.Errorf("%s: %v, but LanceDB's status is %s", c.SQL, err, c.Status)
		} else if c.Status == "ok" {
			checkCase(t, c, e, input, columnNamed(c.Name, expected))
		}
	}
}
