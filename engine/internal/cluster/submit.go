package cluster

import (
	"cmp"
	"encoding/json"
	"math"
	"os"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/ray"
)

// describe serialises the job for Ray's driver.
func (j *rayJob) describe() (ray.Job, error) {
	header, err := json.Marshal(j.header())
	described := ray.Job{Binary: j.pass.Rules.Ray.Binary, StartSeconds: j.pass.Rules.Ray.StartTimeout.Seconds(), Header: string(header)}
	if err != nil {
		return described, err
	}
	for number, task := range j.run.Tasks {
		fragment := j.run.Snapshot.Fragment(task.Fragment)
		sent := Task{Number: number, Task: task, Deletions: lance.DeletionPath(fragment)}
		var needs ray.Task
		// Columns take turns on the CPUs, but their models stay loaded together.
		for _, step := range task.Steps {
			c := j.run.Columns.ByID(step.Field)
			placement := j.pass.Rules.Placement(c.Name())
			sent.Bases = append(sent.Bases, c.Basis(fragment))
			needs.CPUs, needs.GPUs = max(needs.CPUs, placement.CPUs), needs.GPUs+placement.GPUs
		}
		if needs.GPUs = math.Round(needs.GPUs*1e4) / 1e4; needs.GPUs > 1 {
			needs.GPUs = math.Ceil(needs.GPUs)
		}
		sent.Workers = int(math.Ceil(needs.CPUs))
		line, err := json.Marshal(sent)
		if err != nil {
			return described, err
		}
		needs.Line = string(line)
		described.Tasks = append(described.Tasks, needs)
	}
	return described, nil
}

func (j *rayJob) header() jobHeader {
	h := jobHeader{
		wireVersion: wireVersion{wireFormat, lance.WriterBuild()},
		Table:       j.pass.Location, Mailbox: j.mailbox.Tag, ExternalBlobs: j.pass.Rules.ExternalBlobs,
		Functions: map[int32]function{}, Seeds: map[int32]uint64{},
	}
	for field, r := range j.run.Functions {
		f := function{Function: new(*r.Config)}
		_, f.Source = sourceOf(f.Worker)
		f.Worker.Dir = cmp.Or(j.pass.Rules.Ray.FunctionDir, f.Worker.Dir)
		// A node that finds the folder shares it with us, and so we can tidy it.
		if r.Workspace != "" && os.MkdirAll(string(r.Workspace), 0o700) == nil {
			f.Workspace = r.Workspace
		}
		h.Functions[field] = f
	}
	for field, zoneMap := range j.run.Seeds {
		h.Seeds[field] = zoneMap.RowsPerZone
	}
	return h
}
