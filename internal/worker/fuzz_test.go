package worker

import (
	"bufio"
	"bytes"
	"testing"

	"lancekeeper/internal/fuzzing"
)

func FuzzMessage(f *testing.F) {
	f.Add([]byte("hello\nLANCEKEEPER/1 result 3\nabc"))
	f.Add([]byte("LANCEKEEPER/1 error 4000000000\r\nabc"))
	f.Fuzz(func(t *testing.T, output []byte) {
		fuzzing.InProportion(t, len(output), func() {
			chatter := 0
			m, err := readMessage(bufio.NewReaderSize(bytes.NewReader(output), 128), func(text []byte) { chatter += len(text) })
			if err == nil && (!bytes.HasPrefix(output[chatter:], marker) || !bytes.Contains(output[chatter:], m.body)) {
				t.Errorf("%d bytes of chatter, then %v", chatter, m)
			}
		})
	})
}
