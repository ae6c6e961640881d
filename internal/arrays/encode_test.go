package arrays

import (
	"bytes"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

func TestRowsEncodeAlikeOnlyIfEqual(t *testing.T) {
	for _, sample := range samples {
		values := append(slices.Clone(sample.values), "null")
		plain, shifted := EncoderOf(sliced(t, sample.typ, nil, values)), EncoderOf(sliced(t, sample.typ, values, values))
		withoutNulls := EncoderOf(sliced(t, sample.typ, values, sample.values))
		for i := range values {
			if i < len(sample.values) && !bytes.Equal(withoutNulls(nil, i), plain(nil, i)) {
				t.Errorf("%s: %s depends on the other rows", sample.typ, values[i])
			}
			for j := range values {
				// A prefix would let two inputs run into each other.
				if a, b := plain(nil, i), shifted(nil, j); bytes.Equal(a, b) != (i == j) || i != j && bytes.HasPrefix(a, b) {
					t.Errorf("%s: %s is %x, and %s is %x", sample.typ, values[i], a, values[j], b)
				}
			}
		}
	}
}

func TestStreamsRoundTripAndSurviveDamage(t *testing.T) {
	for _, sample := range samples[1:] { // no function has the null type
		values := append(slices.Clone(sample.values), "null")
		a := sliced(t, sample.typ, values, values)
		schema := arrow.NewSchema([]arrow.Field{{Type: sample.typ, Nullable: true}}, nil)
		batch := array.NewRecordBatch(schema, []arrow.Array{a}, int64(a.Len()))
		stream, err := ToStream(schema, batch, batch)
		if err != nil {
			t.Fatal(err)
		}
		got, err := ColumnFromStream(stream, sample.typ)
		if err != nil || Differing(got, sliced(t, sample.typ, nil, slices.Concat(values, values))) != nil {
			t.Errorf("%s: %v, %v", sample.typ, got, err)
		}
		if _, err := ColumnFromStream(stream, arrow.PrimitiveTypes.Uint64); err == nil {
			t.Errorf("%s passed for another type", sample.typ)
		}
		for at := range stream {
			damaged := slices.Clone(stream)
			damaged[at] ^= 0x10
			if got, err := ColumnFromStream(damaged, sample.typ); err == nil && Differing(got, got) != nil {
				t.Errorf("%s, byte %d: the values differ from themselves", sample.typ, at)
			}
		}
	}
}
