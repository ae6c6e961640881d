package engine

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
	job := ray.Job{Binary: j.Rules.Ray.Binary, StartSeconds: j.Rules.Ray.StartTimeout.Seconds(), Header: string(header)}
	if err != nil {
		return job, err
	}
	for number, task := range j.tasks {
		fragment := j.snapshot.Fragment(task.Fragment)
		remote := remoteTask{Number: number, Task: task, Deletions: lance.DeletionPath(fragment)}
		var needs ray.Task
		// Columns take turns on the CPUs, but their models stay loaded together.
		for _, step := range task.Steps {
			c := j.columns.ByID(step.Field)
			placement := j.Rules.Placement(c.Name())
			remote.Bases = append(remote.Bases, c.Basis(fragment))
			needs.CPUs, needs.GPUs = max(needs.CPUs, placement.CPUs), needs.GPUs+placement.GPUs
		}
		if needs.GPUs = math.Round(needs.GPUs*1e4) / 1e4; needs.GPUs > 1 {
			needs.GPUs = math.Ceil(needs.GPUs)
		}
		remote.Workers = int(math.Ceil(needs.CPUs))
		line, err := json.Marshal(remote)
		if err != nil {
			return job, err
		}
		needs.Line = string(line)
		job.Tasks = append(job.Tasks, needs)
	}
	return job, nil
}

func (j *rayJob) header() jobHeader {
	h := jobHeader{
		wireVersion: wireVersion{wireFormat, lance.WriterBuild()},
		Table:       j.Table, Mailbox: j.mailbox.Tag, ExternalBlobs: j.Rules.ExternalBlobs,
		Functions: map[int32]remoteFunction{}, Seeds: map[int32]uint64{},
	}
	for field, r := range j.runs {
		f := remoteFunction{Function: new(*r.function)}
		_, f.Source = sourceOf(f.Worker)
		f.Worker.Dir = cmp.Or(j.Rules.Ray.FunctionDir, f.Worker.Dir)
		// A node that finds the folder shares it with us, and so we can tidy it.
		if r.workspace != "" && os.MkdirAll(string(r.workspace), 0o700) == nil {
			f.Workspace = r.workspace
		}
		h.Functions[field] = f
	}
	for _, index := range j.plan.Indexes {
		if index.UsesSeeds && h.Seeds[index.Column().ID] == 0 {
			h.Seeds[index.Column().ID] = index.RowsPerZone
		}
	}
	return h
}
