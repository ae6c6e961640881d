package main

import (
	"fmt"
	"time"

	"lancekeeper/engine"
	"lancekeeper/internal/display"
)

// describeUpkeep is the end of a table's status.
func describeUpkeep(out *text, u *engine.UpkeepReport) {
	out.linef("  %s", display.Layout(u.Fragments, u.RowsDeleted, u.Segments))
	if u.OldVersions > 0 {
		out.linef("  %s, with %s that the newest does not need", count(u.OldVersions, "old version"), display.Bytes(u.OldBytes))
	}
	if last := u.Last; last != nil {
		out.linef("  last upkeep, %s ago: %s: %s", display.Roughly(time.Since(last.Time)), display.Step(last.Action, last.Index), last.Reason)
	}
	if describeSteps(out, u); u.Advice != "" {
		out.linef("  upkeep would help: %s", u.Advice)
	}
}

func describeSteps(out *text, u *engine.UpkeepReport) {
	describe := func(when string, step engine.UpkeepStep, about string) {
		line := fmt.Sprintf("  upkeep %s: %s: %s", when, display.Step(step.Action, step.Index), step.Reason)
		if step.Bytes > 0 {
			line += fmt.Sprintf(" (%s%s)", about, display.Bytes(step.Bytes))
		}
		if step.Waits != "" {
			line += "; " + step.Waits
		}
		out.linef("%s", line)
	}
	for _, step := range u.Done {
		describe("done", step, "")
	}
	for _, step := range u.Due {
		describe("due", step, "about ")
	}
	if u.State == engine.Blocked {
		out.linef("  upkeep is blocked: %s", u.Reason)
	}
}
