package source

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

func TestUTF16KeepsReplacementCharactersAndRefusesHalves(t *testing.T) {
	decode := func(text string) (string, error) {
		decoded, err := io.ReadAll(asUTF8(bufio.NewReader(strings.NewReader(text)), nil))
		return string(decoded), err
	}
	// The pairs fall on both sides of the decoder's buffer boundaries.
	want := "\ufeff" + strings.Repeat("\ufffd\U0001f600", 5000)
	for mark, units := range map[string]string{"\xff\xfe": "\xfd\xff\x3d\xd8\x00\xde", "\xfe\xff": "\xff\xfd\xd8\x3d\xde\x00"} {
		if got, err := decode(mark + strings.Repeat(units, 5000)); err != nil || got != want {
			t.Errorf("with the mark %q: %d bytes, %v", mark, len(got), err)
		}
	}
	for _, half := range []string{"a", "\x3d\xd8", "\x3d\xd8a\x00", "\x00\xdea\x00", "\x00\xde\x00\xde", "\x3d\xd8\xfd\xff"} {
		if got, err := decode("\xff\xfe\xfd\xff" + half); err == nil {
			t.Errorf("%q reads as %q", half, got)
		}
	}
}
