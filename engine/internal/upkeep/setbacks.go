package upkeep

import (
	"errors"
	"time"

	"lancekeeper/engine/internal/job"
	"lancekeeper/internal/lance"
	"lancekeeper/internal/state"
	"lancekeeper/internal/worker"
)

// The parts of upkeep that have setbacks of their own. Each index is one too.
const (
	compactAction = "compact"
	cleanAction   = "clean"
	pylancePart   = "pylance" // without which there is no other
)

func indexPart(name string) string { return "index " + name }

func (j *Job) noteLoss() {
	j.lost, j.hasHorizon = j.lost+1, false // the step's rows may have moved
}

func (j *Job) noteFailure(s *step) {
	part, setback := s.part, state.Setback{Reason: s.err.Error()}
	if _, isFatal := errors.AsType[worker.FatalError](s.err); isFatal {
		part = pylancePart
	} else if _, tooFew := errors.AsType[tooFewError](s.err); tooFew {
		setback.Awaits = valuesOf(s.read, s.indexes[s.Updates[len(s.segments)].Index])
	}
	if s.reserver.Commits > 0 {
		j.cache().Reserved = s.reserver.Version
	}
	j.setBack(part, setback)
}

// setBack leaves a part alone for the rest of the pass, and in a daemon for longer than the last time.
func (j *Job) setBack(part string, setback state.Setback) {
	mostPause := 30 * time.Minute
	if setback.Awaits != "" || part == pylancePart { // these cost little to try
		mostPause = time.Minute
	}
	setback.Pause = min(max(2*j.cache().Setbacks[part].Pause, 2*time.Second), mostPause)
	setback.RetryAt = time.Now().Add(setback.Pause)
	j.cache().Setbacks[part], j.failed[part], j.pass.Cache.Changed = setback, true, true
}

func (j *Job) isSetBack(part string) bool {
	setback := j.cache().Setbacks[part]
	if j.failed[part] || !j.pass.Now.IsZero() && time.Now().Before(setback.RetryAt) {
		return true
	}
	for name, index := range j.last.indexes {
		if setback.Awaits != "" && part == indexPart(name) {
			return setback.Awaits == valuesOf(j.last.plan.Snapshot, index)
		}
	}
	return false
}

// valuesOf changes when an index's column may have more values.
func valuesOf(version *lance.Snapshot, i index) string {
	var sources []string
	for _, f := range version.Fragments() {
		if len(i.Path) > 0 && !i.facts.Unfilled[f.GetId()] {
			sources = append(sources, lance.Source(f, i.Column()))
		}
	}
	return job.Digest(sources)
}
