package lance

import (
	"math"
	"slices"

	"lancekeeper/internal/lance/fault"
	"lancekeeper/internal/lance/pb"
)

// Planning time grows with the product of these limits, so a manifest beyond them is refused.
const (
	mostFields  = 100_000
	mostIndexes = 10_000
)

// mostFieldID leaves room for the ids of new fields.
const mostFieldID = math.MaxInt32 - mostFields

func checkLimits(m *pb.Manifest, segments []*pb.Index) error {
	indexes := map[string]bool{}
	for _, segment := range segments {
		indexes[segment.GetName()] = true
	}
	switch {
	case len(m.GetFields()) > mostFields:
		return fault.Unsupportedf("%d fields; the limit is %d", len(m.GetFields()), mostFields)
	case len(indexes) > mostIndexes:
		return fault.Unsupportedf("%d indexes; the limit is %d", len(indexes), mostIndexes)
	case m.GetVersion() > math.MaxInt64: // the top bit marks a detached version
		return fault.Corruptf("the version number %d", m.GetVersion())
	}
	for _, f := range m.GetFields() {
		if f.GetId() < 0 || f.GetId() > mostFieldID {
			return fault.Corruptf("field %q has the id %d", f.GetName(), f.GetId())
		}
	}
	for _, fragment := range m.GetFragments() {
		for _, f := range fragment.GetFiles() {
			if slices.ContainsFunc(f.GetFields(), func(id int32) bool { return id > mostFieldID }) {
				return fault.Corruptf("data file %q lists the field id %d", f.GetPath(), slices.Max(f.GetFields()))
			}
		}
	}
	return nil
}
