package kernel

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func TestSHA256AgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	builder := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	for row := range 5001 {
		message := make([]byte, random.Uint64()%300)
		if _, _ = random.Read(message); row%17 == 0 {
			builder.AppendNull()
		} else {
			builder.Append(message)
		}
	}
	messages := array.NewSlice(builder.NewArray(), 3, 5001).(*array.Binary)
	for _, pair := range []pairSummer{sumPair, nil} {
		sums := hashAll(&Call{Rows: messages.Len(), Args: []arrow.Array{messages}, Type: arrow.BinaryTypes.Binary}, pair).(*array.Binary)
		for row := range messages.Len() {
			want := sha256.Sum256(messages.Value(row))
			if sums.IsNull(row) != messages.IsNull(row) || sums.IsValid(row) && !bytes.Equal(sums.Value(row), want[:]) {
				t.Fatalf("row %d, of %d bytes: %x", row, messages.ValueLen(row), sums.Value(row))
			}
		}
	}
}
