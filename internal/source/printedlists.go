package source

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// numpyScalar is how NumPy 2 prints an item of a Python list.
var numpyScalar = regexp.MustCompile(`np\.\w+\(([^()]*)\)`)

// addPrinted takes a nested value that is not JSON, but what Python, NumPy or DuckDB print. Only
// flat lists of numbers and booleans are read: each of them quotes and escapes text in its own way.
func (b *builder) addPrinted(text string, notJSON error) error {
	inner, opens := strings.CutPrefix(text, "[")
	inner, closes := strings.CutSuffix(inner, "]")
	switch {
	case text == "" || !strings.Contains("[({", text[:1]):
		return fmt.Errorf("%s is not JSON, as %s needs: %w", quote(text), b.typeName(), notJSON)
	case !opens || !closes || !arrow.IsListLike(b.id) || !b.children[0].isNumeric() && b.children[0].id != arrow.BOOL:
		return fmt.Errorf("%s is not JSON (%w); pandas, NumPy and DuckDB print nested values in a way that cannot be read back safely, "+
			"so write the file as Parquet, or the cell as JSON", quote(text), notJSON)
	case strings.Contains(inner, "..."):
		return fmt.Errorf(`%s lacks items, as NumPy prints "..." for most of a long array; write the file as Parquet`, quote(text))
	}
	inner = numpyScalar.ReplaceAllString(inner, "$1")
	items := strings.Fields(inner)
	if strings.Contains(inner, ",") {
		items = strings.Split(inner, ",")
	}
	for _, item := range items {
		var err error
		if item = strings.TrimSpace(item); item != "" && isNullWord(item) {
			err = b.children[0].addNull()
		} else {
			err = b.children[0].addText(item)
		}
		if err != nil {
			return err
		}
	}
	return b.endList(len(items))
}
